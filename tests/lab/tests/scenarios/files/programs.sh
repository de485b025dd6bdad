#!/bin/bash
# Runs a node's programs as plain processes: `clear`, `prepare <kubeadm.yaml`, `start PROGRAM...`.
set -euo pipefail
PATH=/opt/programs:$PATH

# Ends the node's own, and keeps their etcd.
clear() {
  [[ ! -e /opt/programs/etcd ]] || { stop_all && return; }
  cp "/proc/$(pgrep -x etcd)/exe" /opt/programs/etcd
  systemctl stop kubelet
  rm /etc/kubernetes/manifests/*
  pkill -KILL -x 'etcd|kube-.*|coredns'
}

stop() {
  systemctl kill --signal KILL "compared-$1" 2>/dev/null || true
  systemctl stop "compared-$1" 2>/dev/null || true
}

stop_all() {
  for program in kubelet kube-controller-manager kube-scheduler kube-apiserver etcd; do stop "$program"; done
}

prepare() {
  stop_all
  rm -rf /run/programs && mkdir /run/programs && cd /run/programs
  cat >kubeadm.yaml
  kubeadm config validate --config kubeadm.yaml
  for phase in 'control-plane all' 'etcd local' kubelet-start; do
    read -ra words <<<"$phase"
    KUBEADM_INIT_DRYRUN_DIR=$PWD kubeadm init phase "${words[@]}" --config kubeadm.yaml --dry-run >/dev/null
  done
  # kubeadm 1.31 makes more folders around them.
  find . -mindepth 2 -name '*.yaml' -exec mv {} . ';'
  mv config.yaml kubelet.yaml
  # A dry run names its own folder for the certificates, and the kubelet would fill in the variable.
  # shellcheck disable=SC2016
  sed -i -e 's|/run/programs\(/tmp/kubeadm-init-dryrun[0-9]*\)\?|/etc/kubernetes/pki|' -e 's|$(NODE_IP)|192.0.2.11|' ./{etcd,kube-*,kubelet}.yaml
}

is_up() {
  case $1 in
  etcd) curl -fs --cacert /etc/kubernetes/pki/etcd/ca.crt --cert /etc/kubernetes/pki/etcd/healthcheck-client.crt \
    --key /etc/kubernetes/pki/etcd/healthcheck-client.key https://127.0.0.1:2379/health ;;
  kube-apiserver) curl -fsk https://192.0.2.11:6443/readyz ;;
  kube-scheduler) curl -fsk https://127.0.0.1:10259/readyz ;;
  # These two answer before they have read all their settings.
  kube-controller-manager) grep -E 'are synced.*(namespace|job|ReplicaSet)' "$1.log" ;;
  kubelet) grep 'Eviction manager: starting control loop' "$1.log" ;;
  esac >/dev/null
}

launch() {
  stop "$1"
  # The last start's log would show it as up.
  : >"$1.log"
  case $1 in
  # Only so far as to check its configuration, because some of that is for the whole kernel.
  kube-proxy) kube-proxy --config kube-proxy.json --write-config-to /dev/null && return ;;
  kubelet) flags=(--config kubelet.json --kubeconfig /etc/kubernetes/kubelet.conf) && rm -f /var/lib/kubelet/*_manager_state ;;
  etcd) mapfile -t flags <etcd.flags && rm -rf /var/lib/etcd/member ;;
  *) mapfile -t flags <"$1.flags" ;;
  esac
  [[ $1 != kube-proxy ]] || exit 1
  systemd-run -qG -u "compared-$1" --same-dir -p "StandardOutput=append:$PWD/$1.log" "/opt/programs/$1" "${flags[@]}"
}

await() {
  local deadline=$((SECONDS + 40))
  until [[ $1 == kube-proxy ]] || is_up "$1"; do
    if ! systemctl -q is-active "compared-$1" || ((SECONDS > deadline)); then
      { echo "$1 does not start:" && { grep -aEi '^(F[0-9]|panic|error)|command failed' "$1.log" | head -n 3 || true; } && tail -n 3 "$1.log"; } | cut -c-900 >&2
      return 1
    fi
    sleep 0.1
  done
}

start() {
  cd /run/programs
  local failed=0
  for program; do
    launch "$program"
    [[ $program != etcd && $program != kube-apiserver ]] || await "$program"
  done
  for program; do await "$program" || failed=1; done
  return "$failed"
}

"$@"
