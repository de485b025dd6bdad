#!/bin/sh
# write_configuration DIR VERSION: leaves in DIR the cluster's stored configuration, for this node and its
# patches. NODE, ADDRESS and PORT describe this API server.
write_configuration() {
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
}

# aside DIR COMMAND...: kubeadm writes only to the directory that the kubelet watches, so for this command alone that
# directory is DIR's.
aside() {
  unshare --mount sh -eus "$@" <<'END'
mount --bind "$1/manifests" /etc/kubernetes/manifests
shift
"$@"
END
}
