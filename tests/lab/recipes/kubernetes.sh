#!/bin/bash
# Fetches the binaries of Kubernetes version $1.
set -euo pipefail
version=$1
binaries=(kubeadm kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy)

if command -v micromamba >/dev/null; then
  micromamba create -qy -p "$PWD/env" -c conda-forge kubernetes-{server,node,client}="$version" >/dev/null
  for binary in "${binaries[@]}"; do ln -L "env/bin/$binary" .; done
  rm -r env
else
  for binary in "${binaries[@]}"; do
    url=https://dl.k8s.io/release/v$version/bin/linux/amd64/$binary
    curl -fsSL --retry 3 -o "$binary" "$url"
    echo "$(curl -fsSL --retry 3 "$url.sha256")  $binary" | sha256sum --check --quiet
    chmod +x "$binary"
  done
fi
