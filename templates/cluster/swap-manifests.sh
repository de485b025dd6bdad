#!/bin/sh
# Replaces this node's control plane with $WORK/new/manifests, and puts back $WORK/old if that does not come up.
#
# The kubelet is replaced in the same gap, because one of another minor restarts every static pod. A kubelet that has
# just started also spares them the 10 s that a pod otherwise waits for its namesake.
live=/etc/kubernetes/manifests
new=$WORK/new/manifests

within() {
  end=$(($(date +%s) + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    [ "$(date +%s)" -lt "$end" ] || return 1
    sleep 0.3
  done
}

# containerd keeps a bundle for each container that runs.
has_exited() { ! grep -qsF "\"$1-$NODE\"" "$CONTAINERD_STATE"/io.containerd.runtime.v2.task/k8s.io/*/config.json; }

answers() { curl -fsgk --noproxy '*' --max-time 2 "https://$1/healthz"; }
is_up() {
  case $1 in
    etcd) etcd /health ;;
    kube-apiserver) api /readyz 2 "$API_SERVER" ;;
    kube-controller-manager) answers "$CONTROLLER_MANAGER" ;;
    kube-scheduler) answers "$SCHEDULER" ;;
  esac
}

stop() {
  for component; do rm -f "$live/$component.yaml"; done
  for component; do
    within 90 has_exited "$component" || { echo "$component does not stop: is the kubelet running?"; return 1; }
  done
  echo "stopped: $*"
}

# The API server leaves first, while its etcd still serves it.
stop_all() { stop kube-apiserver kube-controller-manager kube-scheduler && stop etcd; }

# start_all FOLDER ETCD-FOLDER KUBELET. The kubelet passes over files whose names start with a dot.
start_all() {
  systemctl stop kubelet
  for manifest in "$1"/kube-*.yaml "$2/etcd.yaml"; do
    cp -p "$manifest" "$live/.next" && mv "$live/.next" "$live/${manifest##*/}" || return 1
  done
  if [ -n "$3" ]; then replace "$KUBELET" "$3" || return 1; fi
  systemctl start kubelet && sync "$live"/*.yaml "$live" || return 1
  for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    if ! within 240 is_up "$component"; then
      echo "$component does not come up. Its last words:"
      cat /var/log/pods/kube-system_"$component"-*/"$component"/*.log | tail -n 8 | cut -c1-400
      return 1
    fi
    echo "up: $component"
  done
}

put_back() {
  echo "putting the previous control plane back"
  # Once the new etcd is healthy it stays: the last member's upgrade makes the data unfit for an older one.
  etcd_from=$WORK/old
  if is_up etcd >/dev/null 2>&1 && [ "$(cat "$live/etcd.yaml")" = "$(cat "$new/etcd.yaml")" ]; then etcd_from=$new; fi
  stop_all || true
  start_all "$WORK/old" "$etcd_from" "${1:+$WORK/kubelet}" && rm -f "$MARKER"
  exit 1
}

# swap_manifests [NEW-KUBELET]
swap_manifests() {
  for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    [ -s "$new/$component.yaml" ] && [ -s "$WORK/old/$component.yaml" ] && continue
    echo "$WORK lacks the manifest of $component"
    exit 1
  done
  if [ ! -e "$MARKER" ]; then
    [ $# -gt 0 ] || [ "$(cat "$new"/*.yaml)" != "$(cat "$WORK"/old/*.yaml)" ] || return 0
    if has_exited etcd; then echo "cannot find etcd's container under $CONTAINERD_STATE" && exit 1; fi
    ln -f "$KUBELET" "$WORK/kubelet" 2>/dev/null || cp -p "$KUBELET" "$WORK/kubelet"
    mkdir -p "${MARKER%/*}"
    : >"$MARKER"
    sync "$MARKER" "$new"/* "$WORK"/old/*
  fi
  # A kubelet must not be newer than an API server that it talks to, and the others may still be older.
  [ $# -eq 0 ] || sed -i "s|^\( *server:\).*|\1 https://$API_SERVER|" /etc/kubernetes/kubelet.conf
  if stop_all && start_all "$new" "$new" "${1:-}"; then rm -f "$MARKER" "$WORK/kubelet"; else put_back "$@"; fi
}
