# A cluster that runs Calico, and is to move to Cilium. See the three stages with:
#   kubelift migrate-cni --stage all --dry-run --offline -c examples/migration.yaml
cluster_name: k8s.example.com

node_defaults:
  username: ubuntu

nodes:
  - {name: master-1, internal_address: 203.0.113.11, roles: [control-plane]}
  - {name: master-2, internal_address: 203.0.113.12, roles: [control-plane]}
  - {name: master-3, internal_address: 203.0.113.13, roles: [control-plane]}
  - {name: worker-1, internal_address: 203.0.113.21, roles: [worker]}
  - {name: worker-2, internal_address: 203.0.113.22, roles: [worker]}

services:
  kubeadm:
    kubernetesVersion: v1.36.7

plugins:
  calico:
    install: true
  cilium:
    podSubnet: 10.132.0.0/14    # Cilium's new range; Calico has 10.128.0.0/14
    kubeProxyReplacement: true  # without this key and the next, the migration ends after stage 2
    egressGateway: true
