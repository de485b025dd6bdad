# Two balancers share one address through keepalived, and their haproxy spreads API traffic.
cluster_name: k8s.example.com

node_defaults:
  username: ubuntu

# A free address in the balancers' subnet. If the balancer that holds it fails, the other takes it over.
# The address does not move back when the failed balancer returns, because that would cut connections.
vrrp_ips:
  - 203.0.113.100

nodes:
  - {name: balancer-1, internal_address: 203.0.113.1, roles: [balancer]}
  - {name: balancer-2, internal_address: 203.0.113.2, roles: [balancer]}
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
