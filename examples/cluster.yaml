# Three control planes and two workers. Put in your addresses, then: kubelift deploy --dry-run
# A haproxy on every node spreads API traffic, so the cluster survives the loss of a control plane.
cluster_name: k8s.example.com

node_defaults:
  username: ubuntu            # root, or a user with sudo
  keyfile: ~/.ssh/id_ed25519  # leave it out to use your agent and ~/.ssh/config

nodes:
  - {name: master-1, internal_address: 203.0.113.11, roles: [control-plane]}
  - {name: master-2, internal_address: 203.0.113.12, roles: [control-plane]}
  - {name: master-3, internal_address: 203.0.113.13, roles: [control-plane]}
  - {name: worker-1, internal_address: 203.0.113.21, roles: [worker]}
  - {name: worker-2, internal_address: 203.0.113.22, roles: [worker]}

services:
  kubeadm:
    kubernetesVersion: v1.36.7

# Unless `plugins` names another pod network, the cluster gets Cilium, which also replaces kube-proxy.
