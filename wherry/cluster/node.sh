#!/bin/bash
# A node's first process. It makes the container fit to run a Docker daemon, then keeps that daemon,
# the kubelet and the proxy running, each restarted without disturbing the others or any pod.
#
#   node.sh KUBELET... -- PROXY...
set -eu

readonly EARLY_SOCKET=/run/dockerd.sock
readonly OCI_RUNTIME=/run/oci-runtime
readonly WAY_OUT=/etc/wherry/docker.env
readonly UPLINK=/etc/wherry/uplink
readonly RESTORED=/var/lib/wherry/restored # Left by `wherry snapshot restore`.
readonly POD_STOP_SECONDS=5
export DOCKER_HOST=unix://$EARLY_SOCKET
export container=docker # Else the daemon tries to load AppArmor profiles into the host's kernel.

main() {
  local kubelet_command=()
  while [ "$1" != -- ]; do
    kubelet_command+=("$1")
    shift
  done
  shift
  prepare_mounts
  prepare_cgroups
  prepare_uplink
  echo 0 >/proc/sys/net/ipv4/ip_forward # The proxy turns it on once its rules are in.
  if [ -f $RESTORED ]; then rm -rf /var/lib/docker/pod-logs; fi
  run_daemon &
  daemon=$!
  PID_FILE=/run/kubelet.pid DOCKER_HOST=unix:///var/run/docker.sock \
    keep_running "${kubelet_command[@]}" &
  kubelet=$!
  # shellcheck disable=SC2046 # One word or none.
  PID_FILE=/run/proxy.pid keep_running "$@" $(host_flag) &
  proxy=$!
  trap shut_down TERM INT
  offer_socket &
  wait $!
  wait
}

# It alone gets the host's proxies and authorities, for its pulls.
run_daemon() {
  local setting
  if [ -f $WAY_OUT ]; then
    while IFS= read -r setting; do export "${setting?}"; done <$WAY_OUT
  fi
  install -m 755 "${BASH_SOURCE%/*}/oci-runtime.sh" $OCI_RUNTIME
  # It has no TCP port, which pods could reach, and no networking: the kubelet wires pods itself.
  keep_running dockerd --host "$DOCKER_HOST" --live-restore --log-level=warn \
    --bridge=none --ip-forward=false --iptables=false --ip6tables=false \
    --add-runtime=wherry=$OCI_RUNTIME --default-runtime=wherry
}

prepare_mounts() {
  if mountpoint -q /proc/sys; then umount /proc/sys; fi # Docker's read-only cover.
  mount -o remount,rw /sys
  mount --make-rshared /
}

prepare_cgroups() (
  cd /sys/fs/cgroup
  if [ ! -f cgroup.controllers ]; then
    findmnt --types cgroup --noheadings --list --output TARGET | xargs -n1 mount -o remount,bind,rw
    return
  fi
  # Version 2 hands controllers down only from a group with no process in it. An exec can join
  # that group at any moment, so try until it holds.
  mount -o remount,rw .
  mkdir -p system
  for _ in $(seq 100); do
    for pid in $(<cgroup.procs); do echo "$pid" >system/cgroup.procs || true; done
    sed 's/[^ ][^ ]*/+&/g' cgroup.controllers >cgroup.subtree_control && return
    sleep 0.05
  done 2>/dev/null
  echo "node: cannot enable the cgroup controllers. Try 'wherry up --privileged'." >&2
  return 1
)

# A node that has joined from another machine has its address at the end of a tunnel.
prepare_uplink() {
  [ -f $UPLINK.ip ] || return 0
  nft --file $UPLINK.nft # First, so that no stranger is ever heard.
  ip -batch $UPLINK.ip
  bridge -batch $UPLINK.bridge
}

# Only the engine knows where the host is, and it writes that down unless we are offline.
host_flag() {
  sed -nE '/^[0-9.]+\s+host\.wherry\.internal$/ { s/\s.*//; s/^/--host-address=/; p; q }' /etc/hosts
}

# Run a program again whenever it ends, until we are told to stop. One that keeps failing is
# retried more slowly.
keep_running() {
  local began pause=0
  trap 'kill $! 2>/dev/null; wait; exit' TERM
  while true; do
    began=$SECONDS
    "$@" &
    echo $! >"${PID_FILE:-/dev/null}"
    wait $! || echo "node: '${*:1:3}' ended with status $?; starting it again" >&2
    pause=$((SECONDS - began >= 10 ? 0 : pause < 5 ? pause + 1 : 5))
    sleep $pause &
    wait $!
  done
}

# The kubelet waits for the usual socket. It appears only once the node's own image is there, so
# that no pod ever tries to pull it.
offer_socket() {
  local found
  until [ -S $EARLY_SOCKET ] && found=$(docker images --quiet wherry/hello:1 2>/dev/null); do
    sleep 0.05
  done
  [ -n "$found" ] || bash "${BASH_SOURCE%/*}/hello.sh"
  if [ -f $RESTORED ]; then forget_containers; fi
  ln -sfn $EARLY_SOCKET /run/docker.sock
}

# They ran after the snapshot was taken, and would tell of work whose results are gone.
forget_containers() {
  docker ps --all --quiet | xargs --no-run-if-empty docker rm --force --volumes >/dev/null
  rm $RESTORED
}

# The kubelet goes first, or it would restart the pods and report them as failed.
shut_down() {
  set +e
  kill "$kubelet" "$proxy"
  wait "$kubelet"
  docker ps --quiet | xargs --no-run-if-empty docker stop --time $POD_STOP_SECONDS >/dev/null
  kill "$daemon"
  wait "$daemon"
  exit 0
}

main "$@"
