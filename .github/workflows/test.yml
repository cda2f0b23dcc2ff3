# This workflow has not been run.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Linux'
        name: Install EGL, for the rendering tests
        run: sudo apt-get update && sudo apt-get install --yes libegl1 libgl1-mesa-dri
      - if: runner.os == 'Windows'
        run: choco install make --no-progress
      - run: make test PYTHON=python
