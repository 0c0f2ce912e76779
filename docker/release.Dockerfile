# The image of a release, from binaries that are built already. Its context is a folder that docker/stage has filled.
# It only copies, so one machine can build it for every processor.
FROM scratch
ARG TARGETARCH
COPY ${TARGETARCH}/ /
COPY --chown=65532:65532 empty/ /var/lib/flowwatch/
COPY --chown=65532:65532 empty/ /tmp/
USER 65532:65532
ENV PATH=/usr/local/bin STATE_DIRECTORY=/var/lib/flowwatch FLOWWATCH_LISTEN=0.0.0.0:8470
VOLUME /var/lib/flowwatch
EXPOSE 8470
ENTRYPOINT ["flowwatch"]
CMD ["run"]
