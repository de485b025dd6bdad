#!/bin/bash
# Installs Helm of version $1, and with it the pod network from ./chart.
set -euo pipefail
archive=helm-v$1-linux-amd64.tar.gz

curl -fsS --remote-name-all "http://192.0.2.1:8080/files/helm/$archive"{,.sha256sum}
sha256sum --check --quiet "$archive.sha256sum"
tar -xzf "$archive" -C /usr/bin --strip-components=1 linux-amd64/helm
helm install lab-network ./chart --namespace kube-system --kubeconfig /etc/kubernetes/admin.conf
