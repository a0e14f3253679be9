name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy && rustup default 1.95
        shell: bash
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked

  # The linters, and the tests that need root and other programs.
  system:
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

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, system]
    strategy:
      matrix:
        include:
          - {system: ubuntu-latest, build: scripts/build-static, binary: target/x86_64-unknown-linux-musl/release/health}
          - {system: macos-latest, build: cargo build --locked --release, binary: target/release/health}
          - {system: windows-latest, build: cargo build --locked --release, binary: target/release/health.exe}
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
        shell: bash
      - run: ${{ matrix.build }}
      - uses: actions/upload-artifact@v4
        with:
          name: health-${{ runner.os }}-${{ runner.arch }}
          path: ${{ matrix.binary }}
