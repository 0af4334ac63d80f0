#!/usr/bin/env bash
# Installs the tools that deliver manifests, and tests lwsboot with them: run.sh BIN [PYTEST_ARGUMENT...]
set -euo pipefail
cd "$(dirname "$0")/../.."

export DELIVERY_TOOLS=${DELIVERY_TOOLS:-${TMPDIR:-/tmp}/lwsboot-tools}

conda() {
  local folder=$DELIVERY_TOOLS/$1
  [[ $(cat "$folder/.recipe" 2>/dev/null) == "$*" ]] && return
  rm -rf "$folder"
  micromamba create --quiet -y -p "$folder" --override-channels -c conda-forge "${@:2}" >/dev/null
  echo "$*" >"$folder/.recipe"
}
conda current kubernetes-helm=4.2.0 kustomize=5.8.1 kubernetes-client=1.34.3 actionlint=1.7.12 shellcheck
conda helm3 kubernetes-helm=3.19.0

# conda-forge's Prometheus lacks promtool, so that comes from Debian's package, which is only unpacked.
debian=$DELIVERY_TOOLS/debian
if [[ ! -x $debian/usr/bin/promtool ]]; then
  mkdir -p "$debian"
  apt-cache show prometheus &>/dev/null || apt-get -qq update
  (cd "$debian" && apt-get -qq download prometheus && dpkg-deb --extract ./prometheus_*.deb .)
fi

PATH=$1:$DELIVERY_TOOLS/current/bin:$debian/usr/bin:$PATH "$1/pytest" -q -n auto tests/delivery "${@:2}"
