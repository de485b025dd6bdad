#!/bin/sh
# Shared by the stand-ins' agents and operators.
set -u
account=/var/run/secrets/kubernetes.io/serviceaccount

# busybox's shell would take its own ip.
ip() { /usr/sbin/ip "$@"; }

call() {
  url=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT$1
  shift
  curl -fsS --connect-timeout 2 --max-time 5 --cacert $account/ca.crt --oauth2-bearer "$(cat $account/token)" "$@" "$url"
}
patch() { call "$1" -X PATCH -H "Content-Type: application/${3:-merge-patch+json}" --data-binary "$2" -o /dev/null; }
apply() { patch "$1?fieldManager=stand-in&force=true" "$2" apply-patch+yaml; }

# follow FUNCTION PATH...: calls it whenever one of these lists changes. Each PATH ends in ? or &.
follow() {
  react=$1
  shift
  for path in "$@"; do
    while :; do
      call "${path}watch=1&timeoutSeconds=30" -N --max-time 35
      sleep 0.5
    done &
  done | while dd bs=1M count=1 of=/dev/null 2>/dev/null; do
    until $react; do sleep 1; done
  done
}

# put PATH MODE: replaces a file in one step, because containerd may read it at any moment.
put() {
  staged=$(dirname "$1")/.${1##*/}.part
  cat >"$staged" && chmod "$2" "$staged" && { cmp -s "$staged" "$1" || mv "$staged" "$1"; }
  rm -f "$staged"
}

# block POOL ADDRESS: the first three bytes of that node's /24.
block() { echo "${1%.*.*}.${2##*.}"; }

# feed TABLE CHAIN OWN-CHAIN COMMENT
feed() {
  set -- "$1" "$2" -m comment --comment "$4" -j "$3"
  table=$1 chain=$2
  shift 2
  iptables -w -t "$table" -C "$chain" "$@" 2>/dev/null || iptables -w -t "$table" -I "$chain" "$@"
}

# network_unavailable NODE STATUS REASON
network_unavailable() {
  patch "/api/v1/nodes/$1/status" \
    "{\"status\": {\"conditions\": [{\"type\": \"NetworkUnavailable\", \"status\": \"$2\", \"reason\": \"$3\"}]}}" \
    strategic-merge-patch+json
}

serve_health() { mkdir -p /tmp/www && echo ok >/tmp/www/healthz && httpd -p "$1" -h /tmp/www; }
