#!/usr/bin/env bash
# Prints the JSON lines of the CPU comparison in docs/benchmarks.md, on all the cores that it may use.
#
#     [WORKLOADS='tall wide'] cpu.sh DATA_DIR COMMAND...
#
# COMMAND is the engine's benchmark. DATA_DIR holds the workloads, and DATA_DIR/tiny holds `tall` at
# 1,000 rows.
set -euo pipefail
data=$1
shift
peers=(python3 "$(dirname "$0")/peers.py")
scoring=(--models "$data/models" --jobs train predict shap interactions)

for workload in ${WORKLOADS:-tall long wide sparse multi flights military mortgages}; do
  run=("$data" "$workload" --device cpu --repeats 3)
  "${peers[@]}" "${run[@]}" "${scoring[@]}"
  "$@" "${run[@]}" "${scoring[@]}"
  "${peers[@]}" "${run[@]}" --peer lightgbm
  "${peers[@]}" "${run[@]}" --peer catboost

  if [[ $workload == tall ]]; then
    "$@" "$data" tall --device cpu --repeats 9 --jobs row
    for threads in 1 "$(nproc)"; do
      run=("$data/tiny" tall --device cpu --rounds 100 --repeats 5 --set "nthread=$threads")
      "${peers[@]}" "${run[@]}" --peer lightgbm
      "$@" "${run[@]}"
    done
  fi
done
