#!/usr/bin/env bash
# Installs lwsboot outside the checkout, from a built wheel and from a git URL, and runs a group of three with it.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$1" -m pip wheel --quiet --no-deps --wheel-dir . "$source"
for origin in ./*.whl "git+file://$source"; do
  "$1" -m venv --clear --without-pip venv
  "$1" -m pip --python venv/bin/python install --quiet "$origin"
  venv/bin/lwsboot plan "$source/examples/torchrun-jobset.yaml" >/dev/null
  venv/bin/lwsboot local --size 3 --roll-call on --framework none -- venv/bin/python "$source/examples/demo.py" >output
  [[ $(grep -c "the sum is 6" output) == 3 ]]
  ls venv/lib/*/site-packages/lwsboot/{py.typed,bundle/launcher.c} >/dev/null
  echo "installed and ran $origin"
done
