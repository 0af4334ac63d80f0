#!/usr/bin/env bash
# The tests on the oldest Python with the oldest dependencies, and on the newest Python with the newest.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mapfile -t oldest < <(sed -n '/^dependencies =/,/^kubernetes =/p' pyproject.toml | grep -oE '[-A-Za-z]+>=[0-9.]+' | sed 's/>=/==/')

check() { # NAME PYTHON [PINS...]
  micromamba create --quiet -y -p "$work/$1" --override-channels -c conda-forge "$2" pip >/dev/null
  "$work/$1/bin/python" -m pip install --quiet --editable '.[monitor,watchdog]' hypothesis jsonschema pytest pytest-xdist "${@:3}"
  "$work/$1/bin/python" --version
  "$work/$1/bin/python" -m pytest -q -n auto
}
check oldest python=3.10 "${oldest[@]}"
check newest python
