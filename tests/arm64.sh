#!/usr/bin/env bash
# Builds the bundle for arm64 and runs it, in an emulated machine without a network: arm64.sh PYTHON
# It needs Debian 12, and root if a package is missing. ARM64_KERNEL names another kernel, say with 64 KiB pages.
set -euo pipefail

source=$(cd "$(dirname "$0")/.." && pwd)
cache=${ARM64_CACHE:-${TMPDIR:-/tmp}/lwsboot-arm64}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

archive() { (cd "$1" && find . | cpio --quiet --create --format=newc --owner=0:0); }

# With a state of its own, apt uses the host's sources and keys, but leaves the host's architectures alone.
make_root() {
  local kernel options=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$work/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$work/apt" -o Debug::NoLocking=true)
  mkdir -p "$work"/apt/{lists,archives}/partial "$work"/root/{proc,dev,tmp,opt} "$cache"
  apt-get -qq "${options[@]}" update
  apt-get -qq "${options[@]}" install --download-only --no-install-recommends \
    python3 gcc libc6-dev binutils libc-bin bash busybox-static
  for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$work/root"; done
  ln -s gcc "$work/root/usr/bin/cc"
  archive "$work/root" >"$cache/root.cpio"
  kernel=$(apt-cache "${options[@]}" depends linux-image-cloud-arm64 | sed -n 's/.*Depends: //p')
  (cd "$work" && apt-get -qq "${options[@]}" download "$kernel")
  dpkg-deb --fsys-tarfile "$work"/linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$cache/kernel"
}

# The guest's first process. The root is in memory, so its kernel needs no modules.
guest() {
  set -euxo pipefail
  /bin/busybox mount -t proc none /proc
  /bin/busybox mount -t devtmpfs none /dev
  /bin/busybox --install -s /busybox
  export PATH=/usr/bin:/bin:/busybox
  trap 'poweroff -f' EXIT
  ip link set lo up
  [[ $(uname -m) == aarch64 ]]
  getconf PAGESIZE

  PATH=/site/bin:$PATH PYTHONPATH=/site PYTHONNODEBUGRANGES=1 python3 -m lwsboot.bundle.build /opt/lwsboot
  # A kernel with 64 KiB pages, as on GH200 nodes, can't load a segment that is aligned to less.
  find /opt/lwsboot -type f \( -name '*.so*' -o -path '*/bin/*' \) -exec readelf -lW {} + |
    awk '/^File:/ { file = $2 } $1 == "LOAD" { n++; if ($NF !~ /0000$/) { print file, $NF; bad = 1 } }
      END { print n, "segments"; exit bad || !n }'

  /opt/lwsboot/bin/lwsboot install /bare/lwsboot
  rm -r /opt/lwsboot /site # Only the copy is left, in a root without Python or libc.
  mkdir /bare/{bin,dev,proc,tmp}
  cp /bin/busybox /bare/bin
  chroot /bare /bin/busybox --install -s /bin
  mount -t proc none /bare/proc
  mount -t devtmpfs none /bare/dev
  chroot /bare /lwsboot/runtime/bin/py-spy --version
  bare() { chroot /bare /lwsboot/bin/lwsboot "$@"; }

  [[ $(LWS_GROUP_SIZE=3 LWS_WORKER_INDEX=2 LWS_LEADER_ADDRESS=job-0.job.default \
    bare run --wait none --framework torch -- env |
    grep -cxE 'RANK=2|WORLD_SIZE=3|MASTER_ADDR=job-0.job.default.svc.cluster.local') == 3 ]]
  bare plan /job.yaml | tee /tmp/plan
  grep 'job-0-1 runs .* torchrun --nnodes=3 --node-rank=1 a.py' /tmp/plan
  bare local --size 3 --roll-call on --framework torch -- sh -c 'env | grep ^RANK=' 2>&1 | tee /tmp/local
  [[ $(grep -c 'for the roll call of 3 pods' /tmp/local) == 3 ]]
  grep -x 'local-0-2 | RANK=2' /tmp/local

  mkfifo /tmp/pipe
  printf block >/tmp/2
  /bare/lwsboot/bin/lwsboot local --size 3 --framework torch --watchdog on --stall-after 10s -- \
    python3 /stand_in/train.py /tmp >/tmp/log 2>&1 &
  for _ in {1..60}; do grep -qs 'no progress' /tmp/log && break; sleep 2; done
  cat /tmp/log
  grep -E 'rank 2 \(local-0-2\) .* load_batch \(train.py:[0-9]+\); the other 2 wait in all_reduce' /tmp/log
  echo 'arm64: passed'
}

if ! hash qemu-system-aarch64 cpio 2>/dev/null; then
  apt-get -qq -o DPkg::Lock::Timeout=300 update
  apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends qemu-system-arm cpio >/dev/null
fi
if [[ $(cat "$cache/recipe" 2>/dev/null) != "$(declare -f make_root)" ]]; then
  echo "arm64: making a root in $cache" >&2
  rm -f "$cache/recipe"
  make_root
  declare -f make_root >"$cache/recipe"
fi

mkdir -p "$work"/files/{bare,busybox}
"$1" -m pip wheel --quiet --no-deps --wheel-dir "$work" "$source"
"$1" -m pip install --quiet --no-compile --only-binary :all: --python-version 3.11 --target "$work/files/site" \
  --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 "$(echo "$work"/*.whl)[watchdog]"
cp -r "$source/tests/support/stand_in" "$work/files"
cat >"$work/files/bare/job.yaml" <<'END'
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: job}
spec:
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      spec:
        containers:
          - name: main
            image: job
            command: [lwsboot, run, --, sh, -c, 'torchrun --nnodes=$((1 + 2)) --node-rank=$LWS_WORKER_INDEX a.py']
END
printf '#!/bin/bash\n%s\nguest\n' "$(declare -f guest)" >"$work/files/init"
chmod +x "$work/files/init"
archive "$work/files" | cat "$cache/root.cpio" - >"$work/initrd"

# With -icount the guest's clock counts instructions, so a busy host can't trip lwsboot's timeouts.
timeout --foreground 3600 qemu-system-aarch64 -machine virt -cpu neoverse-n1 -smp 1 -m 3G -icount shift=0,sleep=off \
  -nic none -nographic -no-reboot -kernel "${ARM64_KERNEL:-$cache/kernel}" -initrd "$work/initrd" \
  -append 'quiet panic=-1' </dev/null | tee "$work/log"
grep -q '^arm64: passed' "$work/log" || { echo "arm64: failed at the last command above" >&2; exit 1; }
