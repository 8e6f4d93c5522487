# A tag such as v0.1.0 gives a draft release with binaries for Linux and macOS.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          # A binary needs a glibc as new as the one it was built with. Building in an Ubuntu 22.04
          # container keeps that at 2.35, whichever Ubuntu the runner has.
          - { runner: ubuntu-24.04, container: "buildpack-deps:jammy", target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, container: "buildpack-deps:jammy", target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      ARCHIVE: chatstorm-${{ github.ref_name }}-${{ matrix.target }}.tar.gz
    steps:
      - uses: actions/checkout@v5
      - name: Install rustup, which the container lacks
        if: matrix.container
        shell: bash
        run: |
          curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 install --locked --path . --root installed
      - name: Check that it is the tag's version, and that it runs
        run: |
          test "$(installed/bin/chatstorm --version)" = "chatstorm ${GITHUB_REF_NAME#v}"
          installed/bin/chatstorm debug poll-burst
      - run: tar -czf "$ARCHIVE" LICENSE README.md -C installed/bin chatstorm
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: ${{ env.ARCHIVE }}
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with: { merge-multiple: true }
      - run: sha256sum -- *.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- *.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
