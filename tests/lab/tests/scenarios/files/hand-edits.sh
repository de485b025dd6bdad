#!/bin/bash
# Gives a node that `serial` made what people, KubeOne and KubeMarine leave on theirs.
set -euo pipefail
manifests=/etc/kubernetes/manifests

# All of containerd's defaults written out, as many a guide has it, and a registry's password.
containerd config dump | sed '/^imports/d' >config.toml
printf '[plugins."io.containerd.grpc.v1.cri".registry.configs."private.lab.test".auth]\npassword = "planted"\nusername = "u"\n' >>config.toml
mv config.toml /etc/containerd/config.toml
# KubeMarine has the node's name in the unit alone.
sed -i "s|^ExecStart=/usr/bin/kubelet|& --hostname-override=$(uname -n)|" /etc/systemd/system/kubelet.service
systemctl daemon-reload

if [[ ! -e $manifests/kube-apiserver.yaml ]]; then
  echo 'maxPods: 77' >>/var/lib/kubelet/config.yaml && systemctl restart kubelet
  exit
fi
edit() { sed "${@:2}" "$manifests/$1.yaml" >edited && mv edited "$manifests/$1.yaml"; }
edit kube-controller-manager -e 's|^    image: |    env: [{name: SSL_CERT_FILE, value: /etc/ssl/certs/ca-certificates.crt}]\n&|'
mkdir -p /etc/kubernetes/patches /srv/audit
echo '[{"op": "add", "path": "/spec/containers/0/command/-", "value": "--bind-address=0.0.0.0"},]' \
  >'/etc/kubernetes/patches/kube-apiserver+json.json'
printf '%s\n' 'apiVersion: audit.k8s.io/v1' 'kind: Policy' 'rules: [{level: None}]' >/srv/audit/policy.yaml
edit kube-apiserver -e 's|^    image: |    - --bind-address=0.0.0.0\n    - --audit-policy-file=/srv/audit/policy.yaml\n&|' \
  -e 's|^    volumeMounts:|&\n    - {name: z-audit, mountPath: /srv/audit, readOnly: true}|' \
  -e 's|^  volumes:|&\n  - {name: z-audit, hostPath: {path: /srv/audit}}|'
