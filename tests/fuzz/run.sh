#!/usr/bin/env bash
# Fuzzes each parser for FUZZ_SECONDS: run.sh PYTHON [TARGET...]. Inputs, logs and finds are kept in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."

export PYTHON=$1 FUZZ_SECONDS=${FUZZ_SECONDS:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(manifests scripts command_line downward_api hosts resolv_conf option_values roll_call watchdog)
mkdir -p build/fuzz

fuzz() {
  "$PYTHON" -m tests.fuzz "$1" build/fuzz "-max_total_time=$FUZZ_SECONDS" &>"build/fuzz/$1.log" ||
    { tail -n 40 "build/fuzz/$1.log"; return 1; }
  echo "$1: $(tail -n 1 "build/fuzz/$1.log")"
}
export -f fuzz
# shellcheck disable=SC2016 # Expanded by the inner shell.
printf '%s\n' "${targets[@]}" | xargs -P "${FUZZ_JOBS:-$(getconf _NPROCESSORS_ONLN)}" -n 1 bash -c 'fuzz "$0"'
