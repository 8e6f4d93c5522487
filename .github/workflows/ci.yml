name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    # The tests install Debian 12's servers.
    container:
      image: rust:1.95-bookworm
      # The tests call `unshare` and change settings under /proc/sys in the new namespaces. Docker
      # forbids both in an ordinary container. Chromium needs more shared memory than Docker's 64 MB.
      options: --init --privileged --shm-size 1g
    timeout-minutes: 45
    steps:
      - name: Check that the tests may make namespaces
        run: unshare --map-root-user --mount --net --time --fork true
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 20 }
      - uses: mamba-org/setup-micromamba@v3
        with: { micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none }
      - run: rustup component add clippy rustfmt
      - run: .ci/run
  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v5
      - run: cargo check --locked
