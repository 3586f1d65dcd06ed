name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

env:
  VERSION: ${{ github.ref_name }}

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  build:
    needs: ci
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag matches the version that the binaries report
        run: grep --fixed-strings --line-regexp "version = \"${VERSION#v}\"" Cargo.toml
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Push the image, and take the binaries out of it
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/cloud-controller-manager-hypervisor:$VERSION-$ARCHITECTURE
          docker build --build-arg VERSION --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$image" .
          docker push "$image"
          docker cp "$(docker create "$image"):/usr/local/bin" bin
          cp LICENSE bin
          tar --create --gzip --file "hypervisor-ccm-$VERSION-linux-$ARCHITECTURE.tar.gz" --directory bin \
            hypervisor-ccm hypervisor-webhook LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: binaries-${{ matrix.architecture }}
          path: "*.tar.gz"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: binaries-*
          merge-multiple: true
          path: bin
      - uses: azure/setup-helm@v4
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the images, push the chart, and make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          export REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          image=$REGISTRY/cloud-controller-manager-hypervisor:$VERSION
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          make chart
          helm push bin/*.tgz "oci://$REGISTRY/charts"
          make manifest >bin/hypervisor-ccm.yaml
          (cd bin && sha256sum -- * >../SHA256SUMS)
          options=(--verify-tag --generate-notes)
          [[ $VERSION != *-* ]] || options+=(--prerelease)
          gh release create "$VERSION" "${options[@]}" bin/* SHA256SUMS
