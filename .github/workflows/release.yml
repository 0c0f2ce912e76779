# A tag such as v1.2.0 becomes a release: binaries and .deb files for x86-64 and ARM, their checksums, and one image
# for both. The jobs hand their files on through the release, which stays a draft until all of them are there.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

env:
  GH_REPO: ${{ github.repository }}
  TAG: ${{ github.ref_name }}

jobs:
  draft:
    name: Open a draft
    runs-on: ubuntu-24.04
    permissions:
      contents: write # To create the release.
    steps:
      - name: Check the tag against Cargo.toml, and create the draft
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh repo clone "$GH_REPO" . -- --depth 1 --branch "$TAG"
          grep -qxF "version = \"${TAG#v}\"" Cargo.toml
          gh release create "$TAG" --draft --verify-tag --title "flowwatch ${TAG#v}" --notes-file CHANGELOG.md

  build:
    name: Build on ${{ matrix.runner }}
    needs: draft
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: write # To add files to the release.
    steps:
      - name: Fetch the source
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh repo clone "$GH_REPO" . -- --depth 1 --branch "$TAG"
      # Debian 12's glibc is old enough for the binary to run on every current distribution.
      - name: Test, build and pack
        run: docker run --rm --init --volume "$PWD:/src" --workdir /src rust:1.95-bookworm .ci/release dist
      - name: Add the files to the draft
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release upload "$TAG" dist/*

  publish:
    name: Publish
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write # To publish the release.
      packages: write # To push the image.
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - name: Fetch the source and the built files
        run: |
          gh repo clone "$GH_REPO" . -- --depth 1 --branch "$TAG"
          gh release download "$TAG" --dir dist
      - name: Assemble and push the image
        run: |
          image=ghcr.io/${GH_REPO,,}
          mkdir context
          for files in dist/image-*.tar; do
            tar -xf "$files" -C context
            gh release delete-asset "$TAG" "$(basename "$files")" --yes
            rm "$files"
          done
          buildah bud --platform linux/amd64,linux/arm64 --manifest flowwatch --file docker/release.Dockerfile context
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          buildah manifest push --all flowwatch "docker://$image:${TAG#v}"
          buildah manifest push --all flowwatch "docker://$image:latest"
      - name: Add the checksums, and publish
        run: |
          (cd dist && sha256sum -- *) >SHA256SUMS
          gh release upload "$TAG" SHA256SUMS
          gh release edit "$TAG" --draft=false
