# A cluster that is ready for applications: LoadBalancer addresses, `kubectl top`, volumes, and encrypted backups.
# Change the name, the user, the addresses and the key for backups. docs/first-day.md explains each part.
cluster_name: k8s.example.com

node_defaults:
  username: ubuntu

pools:
  general:
    labels: {example.com/pool: general}
  batch:
    labels: {example.com/pool: batch}
    # Only pods that tolerate this taint run in the pool.
    taints: [example.com/pool=batch:NoSchedule]
    kubelet: {maxPods: 50}

# kubelift never drains nodes of two zones at once.
nodes:
  - {name: master-1, internal_address: 203.0.113.11, roles: [control-plane], labels: {topology.kubernetes.io/zone: a}}
  - {name: master-2, internal_address: 203.0.113.12, roles: [control-plane], labels: {topology.kubernetes.io/zone: b}}
  - {name: master-3, internal_address: 203.0.113.13, roles: [control-plane], labels: {topology.kubernetes.io/zone: c}}
  - {name: worker-1, internal_address: 203.0.113.21, roles: [worker], pool: general, labels: {topology.kubernetes.io/zone: a}}
  - {name: worker-2, internal_address: 203.0.113.22, roles: [worker], pool: general, labels: {topology.kubernetes.io/zone: b}}
  - {name: worker-3, internal_address: 203.0.113.23, roles: [worker], pool: batch, labels: {topology.kubernetes.io/zone: c}}

services:
  kubeadm:
    kubernetesVersion: v1.36.7
  kubeadm_kubelet:
    # The cluster's CA signs the kubelets' certificates, so that metrics-server can verify them.
    serverTLSBootstrap: true

backups:
  # Replace this with the public key that `age-keygen -o backup.key` prints. Keep backup.key outside the repository.
  encrypt_to: [age1exampleexampleexampleexampleexampleexampleexampleqqqd5a2z2]

plugins:
  cilium:
    # Free addresses in the workers' subnet, for Services of type LoadBalancer.
    loadBalancerAddresses: [203.0.113.200-203.0.113.220]

  metrics-server:
    chart: https://kubernetes-sigs.github.io/metrics-server/metrics-server
    version: 3.13.1
    namespace: kube-system
    values:
      replicas: 2
      podDisruptionBudget: {enabled: true, maxUnavailable: 1}

  local-path-provisioner:
    chart: oci://ghcr.io/rancher/local-path-provisioner/charts/local-path-provisioner
    version: 0.0.37
    # The provisioner's helper pods mount the host's disk, which pod security allows in kube-system.
    namespace: kube-system
    values:
      # A deleted claim leaves its data on the node.
      storageClass: {defaultClass: true, reclaimPolicy: Retain}
      helperImage: {tag: 1.37.0}
