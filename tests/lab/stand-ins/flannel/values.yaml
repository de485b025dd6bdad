podCidr: 10.244.0.0/16
flannel:
  image: {repository: ghcr.io/flannel-io/flannel, tag: v0.28.9}
  args: [--ip-masq, --kube-subnet-mgr]
  resources:
    requests: {memory: 50Mi}
