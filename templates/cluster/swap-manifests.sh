#!/bin/sh
# Replaces this node's control plane with $WORK/new/manifests, and puts back $WORK/old if that does not come up.
#
# A manifest is removed and then added, never overwritten: the kubelet makes a pod wait 10 s if one of the same name is
# still ending. The API server leaves first, while its etcd still serves it.
live=/etc/kubernetes/manifests
new=$WORK/new/manifests
kubernetes='kube-apiserver kube-controller-manager kube-scheduler'

within() {
  end=$(($(date +%s) + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    [ "$(date +%s)" -lt "$end" ] || return 1
    sleep 0.2
  done
}

# The kubelet keeps a pod's folder until it is quite done with it. A static pod's has no dashes in its name.
has_ended() {
  for folder in "$KUBELET_FOLDER"/pods/*/containers/"$1"; do
    pod=${folder%/containers/*}
    case ${pod##*/} in *-*) ;; *) [ ! -e "$folder" ] || return 1 ;; esac
  done
}

answers() { curl -fsgk --noproxy '*' --max-time 2 "$1"; }
is_up() {
  case $1 in
    etcd) etcd /health ;;
    # kubectl is costly, so it is asked only where anonymous requests are refused.
    kube-apiserver)
      status=$(curl -sgk --noproxy '*' --max-time 2 -o /dev/null -w '%{http_code}' "https://$API_SERVER/readyz")
      [ "$status" = 200 ] || { [ "$status" = 401 ] && api /readyz 3s; }
      ;;
    kube-controller-manager) answers "https://$CONTROLLER_MANAGER/healthz" ;;
    kube-scheduler) answers "https://$SCHEDULER/healthz" ;;
  esac
}

stop() {
  for component; do rm -f "$live/$component.yaml"; done
  for component; do
    within 90 has_ended "$component" || { echo "$component does not stop: is the kubelet running?"; return 1; }
  done
}

# start FOLDER COMPONENT…. The kubelet passes over files whose names start with a dot.
start() {
  from=$1
  shift
  for component; do
    cp -p "$from/$component.yaml" "$live/.$component" && sync "$live/.$component" &&
      mv "$live/.$component" "$live/$component.yaml" || return 1
  done
  for component; do
    within 240 is_up "$component" && continue
    echo "$component does not come up. Its last words:"
    cat /var/log/pods/kube-system_"$component"-*/"$component"/*.log | tail -n 8 | cut -c1-400
    return 1
  done
}

same() { [ "$(cat "$live/$1.yaml" 2>/dev/null)" = "$(cat "$new/$1.yaml")" ]; }

put_back() {
  echo "putting the previous manifests back"
  stop "$@" || true
  start "$WORK/old" "$@" && rm -f "$MARKER"
  exit 1
}

swap_manifests() {
  for component in etcd $kubernetes; do [ -s "$new/$component.yaml" ] && [ -s "$WORK/old/$component.yaml" ] || exit 1; done
  if [ ! -e "$MARKER" ] && same etcd && same kube-apiserver && same kube-controller-manager && same kube-scheduler; then return; fi
  mkdir -p "${MARKER%/*}"
  : >"$MARKER"
  sync "$MARKER" "$new"/* "$WORK"/old/*
  set -- kube-apiserver kube-controller-manager kube-scheduler
  stop "$@" || put_back "$@"
  # Once the new etcd is healthy it stays: the last member's upgrade makes the data unfit for an older one.
  same etcd || { stop etcd && start "$new" etcd; } || put_back etcd "$@"
  start "$new" "$@" || put_back "$@"
  rm -f "$MARKER"
}
