#!/bin/bash
# Fetches helm of version $1, and coredns.
set -euo pipefail
helm=$1 coredns=1.8.4

if command -v micromamba >/dev/null; then
  micromamba create -qy -p "$PWD/env" -c conda-forge "kubernetes-helm=$helm" "coredns=$coredns" >/dev/null
  ln -L env/bin/helm env/bin/coredns .
  rm -r env
else
  curl -fsSL --retry 3 "https://get.helm.sh/helm-v$helm-linux-amd64.tar.gz" |
    tar -xz --no-same-owner --strip-components=1 linux-amd64/helm
  curl -fsSL --retry 3 "https://github.com/coredns/coredns/releases/download/v$coredns/coredns_${coredns}_linux_amd64.tgz" |
    tar -xz --no-same-owner coredns
fi
