#!/bin/sh
# Reads what kubeadm makes of kubeadm.yaml and the folder patches. With SHARED, also what the cluster stores.
set +e
ask() { "$@" 2>>said || : >refused; }
ask generate kubeadm init phase control-plane all --config kubeadm.yaml &
ask generate kubeadm init phase etcd local --config kubeadm.yaml &
if [ -n "$SHARED" ]; then
  ask generate kubeadm init phase kubelet-start --config kubeadm.yaml &
  ask kubeadm init phase addon kube-proxy --print-manifest --config kubeadm.yaml >proxy &
  ask kubeadm config migrate --old-config cluster.yaml >cluster &
fi
wait
find out-* -name '*.yaml' -printf '\0file %f\0' -exec cat {} ';'
for name in proxy cluster said; do [ ! -e $name ] || { record $name && cat $name; }; done
[ ! -e refused ] || { record refused && echo yes; }
