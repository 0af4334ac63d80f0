#!/usr/bin/env bash
# Runs the real LeaderWorkerSet and JobSet controllers, with their webhooks, as processes of cluster.sh's node.
#   controllers.sh install           builds them, which needs Go and the host's network
#   controllers.sh up                after `cluster.sh up`; they end with `cluster.sh down`
#   controllers.sh kubeflow          after `up`: the Training Operator, Trainer and the MPI Operator, built if need be
#   controllers.sh volcano on|off    restarts LWS with or without PodGroups; also works inside `cluster.sh exec`
set -euo pipefail

LWS=sigs.k8s.io/lws@v0.10.0 JOBSET=sigs.k8s.io/jobset@v0.13.0
TRAINING=github.com/kubeflow/training-operator@v1.9.4 TRAINER=github.com/kubeflow/trainer/v2@v2.4.0
MPI=github.com/kubeflow/mpi-operator@v0.8.2
HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
STATE=$(realpath -m "${K8S_STATE_DIR:-${TMPDIR:-/tmp}/k8s/state}")
RUN=$STATE/run NODE_IP=10.244.0.1 LWS_PORT=9443 JOBSET_PORT=9444 TRAINING_PORT=9445 TRAINER_PORT=9446
export GOTOOLCHAIN=go1.27.3 CGO_ENABLED=0 # JobSet needs Go 1.27.

kubectl() { "$HERE/cluster.sh" exec kubectl "$@"; }
in_node() { nsenter -t "$(<"$RUN/pid")" --net --pid --mount "$@"; }
module_dir() { echo "$(go env GOMODCACHE)/$1"; }
program() { compgen -G "$STATE/controllers/${1##*/}/*"; }

install_program() { # MODULE@VERSION PACKAGE
  [[ $(program "$1") && -d $(module_dir "$1") ]] && return
  echo "controllers: installing $1 (minutes)" >&2
  # Optimising them would only slow the build.
  GOBIN=$STATE/controllers/${1##*/} go install -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' \
    "${1%@*}$2@${1#*@}" 2> >(grep -v '^go: downloading' >&2)
}

# The released webhook configurations, pointed at a port of the node instead of at a Service.
register_webhooks() { # NAME PORT KUSTOMIZE_DIR
  kubectl kustomize "$3" | kubectl create --dry-run=client -o json -f - | jq \
    --arg name "$1" --arg url "https://$NODE_IP:$2" --arg ca "$(base64 -w0 "$RUN/ca.crt")" \
    'select(.webhooks) | .metadata = {name: $name}
     | .webhooks[].clientConfig |= {url: ($url + .service.path), caBundle: $ca}' | kubectl apply -f -
}

stop_manager() { # NAME
  [[ -s $RUN/$1/pid ]] || return 0
  # shellcheck disable=SC2016 # Expanded by the inner shell.
  in_node "$BASH" -c 'kill -KILL "$0"; while kill -0 "$0"; do sleep 0.05; done' "$(<"$RUN/$1/pid")" 2>/dev/null
}

start_program() { # NAME MODULE@VERSION ARGUMENT...
  stop_manager "$1"
  mkdir -p "$RUN/$1"
  # shellcheck disable=SC2016 # Expanded by the inner shell.
  in_node env -i KUBECONFIG="$RUN/kubeconfig" "$(command -v setsid)" -f "$BASH" -c 'echo $$ >"$0"; exec "$@"' "$RUN/$1/pid" \
    "$(program "$2")" "${@:3}" </dev/null &>>"$RUN/log/$1.log"
}

await_webhook() { # PORT
  "$HERE/cluster.sh" exec curl -s -o /dev/null --retry 60 --retry-delay 1 --retry-connrefused \
    --cacert "$RUN/ca.crt" "https://$NODE_IP:$1/"
}

lend_certificate() { # DIRECTORY
  in_node mkdir -p "$1"
  in_node ln -sf "$RUN/admin.crt" "$1/tls.crt"
  in_node ln -sf "$RUN/admin.key" "$1/tls.key"
}

start_manager() { # NAME PORT MODULE@VERSION MORE_CONFIGURATION
  local dir=$RUN/$1
  lend_certificate "$dir"
  cat >"$dir/config.yaml" <<END
apiVersion: config.$1.x-k8s.io/v1alpha1
kind: Configuration
internalCertManagement: {enable: false}
webhook: {host: $NODE_IP, port: $2, certDir: "$dir"}
$4
END
  start_program "$1" "$3" --config "$dir/config.yaml" --leader-elect=false --metrics-bind-address=0 \
    --health-probe-bind-address=0
  await_webhook "$2"
}

cmd_install() {
  command -v go >/dev/null || { echo "controllers: needs Go 1.21 or newer on PATH" >&2; exit 1; }
  install_program "$LWS" /cmd
  install_program "$JOBSET" ""
}

cmd_up() {
  local lws jobset
  cmd_install
  [[ ! -e $RUN/controllers-up ]] || return 0
  lws=$(module_dir "$LWS") jobset=$(module_dir "$JOBSET")
  kubectl apply --server-side -f "$lws/config/crd/bases" -f "$jobset/config/components/crd/bases" \
    -f "$HERE/stand-ins/podgroups.yaml" -f "$HERE/stand-ins/workloads.yaml" -f "$HERE/stand-ins/volcano-jobs.yaml"
  kubectl wait --for=condition=Established crd --all
  start_manager lws $LWS_PORT "$LWS" ""
  start_manager jobset $JOBSET_PORT "$JOBSET" "featureGates: {InPlaceRestart: true}"
  register_webhooks lws $LWS_PORT "$lws/config/webhook"
  register_webhooks jobset $JOBSET_PORT "$jobset/config/components/webhook"
  touch "$RUN/controllers-up"
}

cmd_kubeflow() {
  local training trainer
  install_program "$TRAINING" /cmd/training-operator.v1
  install_program "$TRAINER" /cmd/trainer-controller-manager
  install_program "$MPI" /cmd/mpi-operator
  [[ ! -e $RUN/kubeflow-up ]] || return 0
  training=$(module_dir "$TRAINING")/manifests/base trainer=$(module_dir "$TRAINER")/manifests/base
  # The Training Operator's own MPIJob would take the name of the MPI Operator's CRD.
  kubectl apply --server-side -f "$training/crds/kubeflow.org_pytorchjobs.yaml" -f "$training/crds/kubeflow.org_tfjobs.yaml" \
    -f "$(module_dir "$MPI")/manifests/base/kubeflow.org_mpijobs.yaml"
  kubectl apply --server-side -k "$trainer/crds"
  kubectl wait --for=condition=Established crd --all
  # The Training Operator insists on a Secret to fill, but serves the certificate that it finds in this fixed place.
  kubectl apply -f - <<<'{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kubeflow"}}
    {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "training-operator-webhook-cert", "namespace": "kubeflow"}}'
  lend_certificate /tmp/k8s-webhook-server/serving-certs
  start_program training "$TRAINING" --enable-scheme=pytorchjob --enable-scheme=tfjob --webhook-server-port=$TRAINING_PORT \
    --metrics-bind-address=0 --health-probe-bind-address=0 --pytorch-init-container-image=stand-in-nslookup:test
  cat >"$RUN/trainer.yaml" <<END
apiVersion: config.trainer.kubeflow.org/v1alpha1
kind: Configuration
certManagement: {enable: false}
webhook: {host: $NODE_IP, port: $TRAINER_PORT}
health: {healthProbeBindAddress: "0"}
metrics: {bindAddress: "0"}
END
  start_program trainer "$TRAINER" --config "$RUN/trainer.yaml"
  start_program mpi "$MPI" --lock-namespace=kubeflow --kube-api-qps=50 --kube-api-burst=100
  await_webhook $TRAINING_PORT
  await_webhook $TRAINER_PORT
  register_webhooks training $TRAINING_PORT "$training/webhook"
  register_webhooks trainer $TRAINER_PORT "$trainer/webhook"
  touch "$RUN/kubeflow-up"
}

case "$*" in
  install) cmd_install ;;
  up) cmd_up >/dev/null ;;
  kubeflow) cmd_kubeflow >/dev/null ;;
  "volcano on") start_manager lws $LWS_PORT "$LWS" "gangSchedulingManagement: {schedulerProvider: volcano}" ;;
  "volcano off") start_manager lws $LWS_PORT "$LWS" "" ;;
  *) echo "usage: ${0##*/} install | up | kubeflow | volcano on|off" >&2; exit 2 ;;
esac
