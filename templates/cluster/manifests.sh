#!/bin/sh
# write_configuration VERSION: leaves in kubeadm.yaml the cluster's stored configuration, for this node and its patches.
# NODE, ADDRESS and PORT describe this API server.
write_configuration() {
  stored=$(kubectl -n kube-system get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}')
  patches=/etc/kubernetes/patches
  [ -d $patches ] || patches=
  cat >kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "$ADDRESS", bindPort: $PORT}
nodeRegistration: {name: "$NODE", criSocket: "unix:///run/containerd/containerd.sock"}
patches: {directory: "$patches"}
---
$(printf '%s\n' "$stored" | sed "s/^kubernetesVersion:.*/kubernetesVersion: $1/")
END
}
