#!/bin/sh
# set_pod_range RANGE: both flags change in one move. The kubelet ignores a file whose name starts with a dot.
set_pod_range() {
  cd /etc/kubernetes/manifests || return
  cp -p kube-controller-manager.yaml .kubelift-new
  sed -i "s|\(--allocate-node-cidrs=\)true|\1false|; s|\(--cluster-cidr=\)[0-9./]*|\1$1|" .kubelift-new
  sync .kubelift-new
  mv -f .kubelift-new kube-controller-manager.yaml
}
