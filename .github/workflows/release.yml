# Builds the wheels and the shell for each platform, and keeps them with the run. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --locked --out dist --manifest-path python/arrow-gbdt/Cargo.toml
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --locked --out dist --manifest-path python/datafusion-gbdt/Cargo.toml
      - name: Train with the installed wheels
        run: |
          python -m pip install dist/*.whl
          gbdt -f examples/flights.sql
          python -c "import arrow_gbdt, pyarrow.parquet as pq; print(arrow_gbdt.train(pq.read_table('examples/flights.parquet'), label='is_late', rounds=5))"
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: dist

  shell:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 install --locked --path cli --root dist
        env:
          CARGO_PROFILE_RELEASE_STRIP: symbols
      - run: dist/bin/gbdt -f examples/flights.sql
      # An archive keeps the permission to run the program.
      - run: tar -czf gbdt.tar.gz -C dist/bin .
      - uses: actions/upload-artifact@v4
        with:
          name: gbdt-${{ matrix.os }}
          path: gbdt.tar.gz
