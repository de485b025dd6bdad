#!/bin/sh
# Reads the manifests that kubeadm would write for this node at its present VERSION.
write_configuration "$VERSION"
generate kubeadm init phase control-plane all --config kubeadm.yaml --dry-run
generate kubeadm init phase etcd local --config kubeadm.yaml --dry-run
find out-* -name '*.yaml' -printf '\0%f\0' -exec cat {} ';'
