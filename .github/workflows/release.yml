name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  package:
    strategy:
      matrix:
        include:
          # Zig links against an old glibc, so that the binary runs on older distributions.
          - {system: ubuntu-latest, target: x86_64-unknown-linux-gnu, flags: --zig --compatibility manylinux_2_28}
          - {system: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, flags: --zig --compatibility manylinux_2_28}
          - {system: macos-latest, target: aarch64-apple-darwin}
          - {system: macos-latest, target: x86_64-apple-darwin}
          - {system: windows-latest, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - uses: actions/setup-node@v4
        with: {node-version: 22}
      - run: rustup toolchain install 1.95 --profile minimal --target ${{ matrix.target }} && rustup default 1.95
      - run: python scripts/package --target ${{ matrix.target }} ${{ matrix.flags }}
      - name: The tag is the version
        run: ls "dist/run-health-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.target }}", path: dist/}

  github:
    needs: [test, package]
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v4
        with: {path: dist}
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes dist/*/health-*
        env: {GH_TOKEN: "${{ github.token }}"}

  pypi:
    needs: [test, package]
    runs-on: ubuntu-latest
    environment: release
    permissions: {id-token: write}
    steps:
      - uses: actions/download-artifact@v4
        with: {path: dist}
      - run: mkdir wheels && mv dist/*/*.whl wheels/
      - uses: pypa/gh-action-pypi-publish@release/v1
        with: {packages-dir: wheels}

  npm:
    needs: [test, package]
    runs-on: ubuntu-latest
    environment: release
    permissions: {id-token: write}
    steps:
      - uses: actions/download-artifact@v4
        with: {path: dist}
      # Its npm has trusted publishing.
      - uses: actions/setup-node@v4
        with: {node-version: 24}
      - name: Publish the binaries, and then the package that depends on them
        run: |
          for package in ./dist/*/run-health-[a-z]*.tgz ./dist/x86_64-unknown-linux-gnu/run-health-[0-9]*.tgz; do
            npm publish "$package" --access public
          done
