name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # The oldest Python that we support, and the newest that torch and ahocorasick-rs have wheels for.
        python: ["3.11", "3.14"]
    env:
      PYTHON: python${{ matrix.python }}
      PIP_NO_CACHE_DIR: "1" # a second copy of the CUDA wheels would fill the disk
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Make room for torch, whose default build brings several GB of CUDA libraries
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup
      - run: scripts/test
