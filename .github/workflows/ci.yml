name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-trixie
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      - run: scripts/install-packages python3-venv python3-dev nodejs npm
      - run: .ci/run

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
        shell: bash
      - run: cargo test --locked --test any_system
      # These have never run on a real Mac or on Windows, so a failure there does not hold back a release.
      - run: cargo test --locked --no-fail-fast
        continue-on-error: ${{ runner.os != 'Linux' }}
