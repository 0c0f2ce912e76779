# Build it from the repository's root: docker build -f docker/Dockerfile -t flowwatch .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked && mkdir /state

# glibc and the CA certificates, with no shell. 65532 is its user "nonroot".
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/flowwatch /usr/local/bin/
COPY --from=build --chown=65532:65532 /state /var/lib/flowwatch
ENV STATE_DIRECTORY=/var/lib/flowwatch FLOWWATCH_LISTEN=0.0.0.0:8470
VOLUME /var/lib/flowwatch
EXPOSE 8470
ENTRYPOINT ["flowwatch"]
CMD ["run"]
