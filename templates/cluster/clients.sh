#!/bin/sh
# Clients for a control-plane node. Their caches stay off its disk.
export KUBECONFIG=/etc/kubernetes/admin.conf KUBECACHEDIR=/run/kubelift/cache/kubectl HELM_CACHE_HOME=/run/kubelift/cache/helm

# GET from this node's own API server, whatever the balancer thinks of it.
api() {
  kubectl --request-timeout="${2:-30s}" get --raw "$1" --server "https://$(
    sed -n 's/^ *kubeadm.kubernetes.io\/kube-apiserver.advertise-address.endpoint: *//p' \
      /etc/kubernetes/manifests/kube-apiserver.yaml | tr -d "'\""
  )"
}

# etcd PATH [BODY] [SERVER] [SECONDS], through etcd's JSON gateway.
etcd() {
  curl -fsS --max-time "${4:-5}" --noproxy '*' --cacert /etc/kubernetes/pki/etcd/ca.crt \
    --cert /etc/kubernetes/pki/etcd/healthcheck-client.crt --key /etc/kubernetes/pki/etcd/healthcheck-client.key \
    ${2:+--data "$2"} "${3:-https://127.0.0.1:2379}$1"
}
