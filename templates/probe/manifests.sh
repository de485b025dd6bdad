#!/bin/sh
# Reads the manifests that kubeadm would write for this node at its present VERSION, made in memory.
scratch=$(mktemp -d /run/kubelift-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
generate_manifests "$scratch/now" "$VERSION" >&2
for manifest in "$scratch"/now/manifests/*.yaml; do
  record "$(basename "$manifest" .yaml)"
  cat "$manifest"
done
