name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - run: .ci/run

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"

      - name: Build for Linux
        if: runner.os == 'Linux'
        run: make wheel
      - name: Build for macOS or Windows
        if: runner.os != 'Linux'
        run: pipx run maturin build --release --locked --out dist

      - name: Run the demo on the oldest Python
        run: |
          python -m pip install "$(echo dist/*.whl)[cli]"
          python .ci/check_install.py
          nearkin demo

      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - name: Run the tests on a current Python
        run: |
          python -m pip install "$(echo dist/*.whl)[all]" --group test
          python .ci/check_install.py
          python -m pytest

      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist/
          if-no-files-found: error
