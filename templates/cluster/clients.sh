#!/bin/sh
# Clients for a control-plane node. What they keep stays in memory.
export KUBECONFIG=/etc/kubernetes/admin.conf KUBECACHEDIR=/run/kubelift/cache/kubectl HELM_CACHE_HOME=/run/kubelift/cache/helm
# kubeadm's certificatesDir. While etcd restarts, its manifest is only among those that were kept.
PKI=$(sed -nE 's,^ *- --.*-file=(.*)/etcd/(server|peer|ca)\.crt$,\1,p;T;q' /etc/kubernetes/manifests/etcd.yaml \
  /var/lib/kubelift/swap/old/etcd.yaml 2>/dev/null) || true
PKI=${PKI:-/etc/kubernetes/pki}
# kubeadm has etcd listen on the loopback address of the node's own family.
OWN_ETCD=https://127.0.0.1:2379
if grep -qsF 'https://[::1]:2379' /etc/kubernetes/manifests/etcd.yaml /var/lib/kubelift/swap/old/etcd.yaml; then OWN_ETCD='https://[::1]:2379'; fi

# api PATHS [SECONDS] [SERVER]: a GET of each, by default from this node's own API server, whatever the balancer thinks of it.
# curl costs a tenth of kubectl, which counts in polls.
api() (
  set -f
  server=https://${3:-$(sed -n 's/^ *kubeadm.kubernetes.io\/kube-apiserver.advertise-address.endpoint: *//p' \
    /etc/kubernetes/manifests/kube-apiserver.yaml | tr -d "'\"")}
  if ! command -v curl >/dev/null || ! grep -q client-key-data "$KUBECONFIG"; then
    for path in $1; do kubectl --server "$server" --request-timeout="${2:-30}s" get --raw "$path" || exit; done
    exit
  fi
  identity=$(mktemp /run/kubelift-XXXXXX)
  trap 'rm -f "$identity"' EXIT
  for part in certificate key; do sed -n "s/^ *client-$part-data: *//p" "$KUBECONFIG" | base64 -d; done >"$identity"
  paths=$1
  set -- --max-time "${2:-30}"
  for path in $paths; do set -- "$@" "$server$path"; done
  curl -fsSg --fail-early --noproxy '*' --cacert "$PKI/ca.crt" --cert "$identity" "$@"
)

# etcd PATH [BODY] [SERVER] [SECONDS], through etcd's JSON gateway.
etcd() {
  curl -fsSg --max-time "${4:-5}" --noproxy '*' --cacert "$PKI/etcd/ca.crt" \
    --cert "$PKI/etcd/healthcheck-client.crt" --key "$PKI/etcd/healthcheck-client.key" \
    ${2:+--data "$2"} "${3:-$OWN_ETCD}$1"
}

# etcd_health [SERVER]. A member that is out of space still serves, and alarms are asked for by themselves.
etcd_health() { etcd '/health?exclude=NOSPACE' '' "${1:-}"; }
