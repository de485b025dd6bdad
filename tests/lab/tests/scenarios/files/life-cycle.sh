#!/bin/sh
# What the simulator holds of a host.
version() { grep -oE 'v[0-9]+\.[0-9]+\.[0-9]+' | head -n 1; }
echo "an id: $(grep -qs '"id"' /etc/kubelift/mark.json && echo true || echo false)"
echo "pending: $(find /var/lib/kubelift/pending -type f -printf '%f\n' 2>/dev/null | sort | xargs)"
echo "kubeadm: $(kubeadm version -o short 2>/dev/null | version)"
echo "kubelet: $(kubelet --version 2>/dev/null | version)"
echo "an API server: $(grep -s image: /etc/kubernetes/manifests/kube-apiserver.yaml | version)"
