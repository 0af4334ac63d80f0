#!/usr/bin/env bash
# Prepares a cluster, images and frameworks, then runs a command against them: run.sh core|fast|heavy|kubeflow COMMAND...
# With KUBECONFIG set, that cluster is used: images are built with Docker, and loaded by `$E2E_LOAD_IMAGE TAG`.
set -euo pipefail
cd "$(dirname "$0")/../.."

HERE=tests/e2e IMAGE=lwsboot:0.2.0
export E2E_VENVS=${E2E_VENVS:-${TMPDIR:-/tmp}/lwsboot-venvs}

case $1 in
  core) frameworks=(torch helm) ;;
  fast) frameworks=(torch tensorflow jax other_python sglang yama_kernel helm) ;;
  heavy) frameworks=(torch launchers tuners tensorflow jax ray vllm dynamo openmpi mpich) ;;
  kubeflow) frameworks=(torch tensorflow) ;;
esac
"$HERE/venvs.sh" "${frameworks[@]}" & # The slow installs run side by side.
installing=$!

if [[ -n ${KUBECONFIG:-} ]]; then
  build() { docker build --tag "$1" "${@:3}" "$2" && ${E2E_LOAD_IMAGE:?set it, for example to "kind load docker-image"} "$1"; }
  within=()
else
  "$HERE/controllers.sh" install &
  compiling=$!
  "$HERE/cluster.sh" up
  log=$(mktemp)
  build() { echo "building $1" >&2; "$HERE/cluster.sh" build "$@" &>"$log" || { tail -n 40 "$log" >&2; return 1; }; }
  within=(env E2E_CLUSTER_SCRIPT="$PWD/$HERE/cluster.sh" "$HERE/cluster.sh" exec)
fi

stand_in() { build "stand-in-$1:test" "${2:-$HERE/stand-ins}" -f "$HERE/stand-ins/Dockerfile" --target "$1"; }

framework_image() {
  stand_in "$1"
  build "lwsboot-$1:test" images -f "images/$1.Dockerfile" --build-arg LWSBOOT=$IMAGE --build-arg "BASE=stand-in-$1:test"
}

# An existing image, with the Nth Dockerfile snippet of the guide added.
own_image() { # NAME N
  local context
  context=$(mktemp -d)
  python3 -m pip wheel --quiet --no-deps --wheel-dir "$context" .
  echo "FROM stand-in-pytorch:test" >"$context/Dockerfile"
  awk -v wanted="$2" '/^```/ { inside = /dockerfile/ && ++count == wanted; next } inside' docs/guides/image.md \
    >>"$context/Dockerfile"
  build "own-image-$1:test" "$context"
  rm -r "$context"
}

build $IMAGE .
if [[ $1 == core || $1 == fast ]]; then build lwsboot-monitor:test . --build-arg 'EXTRAS=[monitor]'; fi
wait "$installing"
case $1 in
  core) framework_image pytorch ;;
  fast)
    for name in pytorch tensorflow; do framework_image $name; done
    build lwsboot-jax:0.2.0 images -f images/jax.Dockerfile
    own_image copy 1
    own_image pip 2
    for name in musl static; do stand_in $name; done
    build stand-in-old-glibc:test "$E2E_VENVS/other_python" -f "$PWD/$HERE/stand-ins/old-glibc.Dockerfile"
    ;;
  heavy)
    for name in pytorch tensorflow vllm; do framework_image $name; done
    ;;
  kubeflow)
    for name in pytorch tensorflow; do framework_image $name; done
    for name in mpi nslookup; do stand_in $name; done
    ;;
esac
if [[ ${compiling:-} ]]; then
  wait "$compiling"
  "$HERE/controllers.sh" up
  if [[ $1 == kubeflow ]]; then "$HERE/controllers.sh" kubeflow; fi
fi
"${within[@]}" "${@:2}"
