#!/bin/bash
# "Container runtimes" and "Installing kubeadm" from the Kubernetes documentation, on one host.
# Arguments: the Kubernetes version, then the masters' addresses. Its files are in the current folder.
set -euo pipefail
version=$1
shift

echo 'deb [trusted=yes] http://192.0.2.1:8080/debian ./' >/etc/apt/sources.list.d/lab.list
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
  conntrack iptables iproute2 kmod curl ca-certificates openssl containerd haproxy

echo 'net.ipv4.ip_forward = 1' >/etc/sysctl.d/k8s.conf
echo 1 >/proc/sys/net/ipv4/ip_forward

bash install.sh "$version" kubeadm kubelet kubectl

pause=$(kubeadm config images list --kubernetes-version "v$version" --image-repository registry.lab.test | grep pause)
sed "s|{pause}|$pause|" containerd.toml >/etc/containerd/config.toml
install -D -m 644 hosts.toml /etc/containerd/certs.d/registry.lab.test/hosts.toml

cp haproxy.cfg /etc/haproxy/haproxy.cfg
for address in "$@"; do echo "  server $address $address:6443"; done >>/etc/haproxy/haproxy.cfg

cp kubelet.service /etc/systemd/system/
systemctl enable --quiet --now kubelet
systemctl restart containerd haproxy
