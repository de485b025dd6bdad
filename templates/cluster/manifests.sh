#!/bin/sh
# generate_manifests FOLDER VERSION: what kubeadm makes of the cluster's stored configuration and this node's patches,
# left in FOLDER together with that configuration. NODE, ADDRESS and PORT describe this API server.
generate_manifests() {
  rm -rf "$1"
  (umask 077 && mkdir -p "$1/manifests")
  stored=$(kubectl -n kube-system get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}')
  patches=/etc/kubernetes/patches
  [ -d $patches ] || patches=
  cat >"$1/kubeadm.yaml" <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "$ADDRESS", bindPort: $PORT}
nodeRegistration: {name: "$NODE", criSocket: "unix:///run/containerd/containerd.sock"}
patches: {directory: "$patches"}
---
$(printf '%s\n' "$stored" | sed "s/^kubernetesVersion:.*/kubernetesVersion: $2/")
END
  # kubeadm writes only to the folder that the kubelet watches, so for kubeadm alone that folder is FOLDER's.
  unshare --mount sh -eus "$1" <<'END'
mount --bind "$1/manifests" /etc/kubernetes/manifests
kubeadm init phase control-plane all --config "$1/kubeadm.yaml"
kubeadm init phase etcd local --config "$1/kubeadm.yaml"
END
}
