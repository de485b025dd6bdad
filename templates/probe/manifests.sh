#!/bin/sh
# Reads the manifests that kubeadm would write for this node at its present VERSION, made in memory.
scratch=$(mktemp -d /run/kubelift-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
write_configuration "$scratch/now" "$VERSION"
aside "$scratch/now" kubeadm init phase control-plane all --config "$scratch/now/kubeadm.yaml" >&2
aside "$scratch/now" kubeadm init phase etcd local --config "$scratch/now/kubeadm.yaml" >&2
for manifest in "$scratch"/now/manifests/*.yaml; do
  record "$(basename "$manifest" .yaml)"
  cat "$manifest"
done
