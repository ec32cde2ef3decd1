#!/usr/bin/env bash
# Every test that needs no GPU: Rust's, and then Python's on wheels in an environment of their own.
set -euo pipefail
cd "$(dirname "$0")"

cargo test

venv=$PWD/target/python-tests wheels=$PWD/target/test-wheels
python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet -r python/requirements-test.txt
rm -rf "$wheels"
# In the everyday profile, so that the wheels share the build of DataFusion with `cargo test`.
for package in arrow-gbdt datafusion-gbdt; do
  (cd "python/$package" && "$venv/bin/maturin" build --locked --profile dev --interpreter "$venv/bin/python" --out "$wheels")
done
"$venv/bin/python" -m pip uninstall --quiet --yes arrow-gbdt datafusion-gbdt
"$venv/bin/python" -m pip install --quiet "$wheels"/*.whl
"$venv/bin/python" -m pytest
