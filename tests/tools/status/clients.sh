#!/usr/bin/env bash
# Runs the connection's tests with the kubernetes clients that differ, from the oldest allowed to the newest.
set -euo pipefail
cd "$(dirname "$0")/../../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$1" -m venv --without-pip "$work"
install() { "$1" -m pip --python "$work/bin/python" install --quiet "${@:2}"; }
install "$1" --editable '.[kubernetes]' hypothesis pytest
newest=$("$work/bin/python" -c 'import kubernetes; print(kubernetes.__version__)')

for version in "$newest" 36.0.1 34.1.0 32.0.1 31.0.0; do
  echo "kubernetes $version"
  install "$1" "kubernetes==$version"
  "$work/bin/python" -m pytest -q tests/tools/status/test_connecting.py tests/tools/status/test_proxies.py
done
for version in 36.0.0 32.0.0 30.1.0; do
  install "$1" "kubernetes==$version"
  said=$("$work/bin/lwsboot" status --kubeconfig /dev/null 2>&1 || true)
  [[ $said == *"kubernetes client"*"$version"* ]]
  echo "kubernetes $version is refused"
done
