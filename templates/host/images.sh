#!/bin/sh
# pull_images KUBEADM CONFIG PATTERN: those of kubeadm's images that match, all at once.
# ctr does not know the credentials in containerd's CRI settings; where it fails, kubeadm pulls through the CRI.
pull_images() {
  images=$("$1" config images list --config "$2")
  printf '%s\n' "$images" | grep -E "$3" |
    xargs -n1 -P8 ctr --namespace k8s.io images pull --hosts-dir /etc/containerd/certs.d >/dev/null ||
    "$1" config images pull --config "$2"
}
