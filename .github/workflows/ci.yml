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
      options: --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - uses: mamba-org/setup-micromamba@v2
        with: { micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none }
      - run: rustup component add clippy rustfmt
      - run: .ci/run
  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v5
      - run: cargo check --locked
