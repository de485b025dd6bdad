image: {repository: quay.io/cilium/cilium, tag: v1.19.6}
rollOutCiliumPods: false
k8sServiceHost: ""
k8sServicePort: ""
kubeProxyReplacement: false
kubeProxyReplacementHealthzBindAddr: ""
routingMode: tunnel
tunnelProtocol: vxlan
tunnelPort: 8472
ipv4NativeRoutingCIDR: ""
policyEnforcementMode: default
bpf: {masquerade: false, hostLegacyRouting: false}
egressGateway: {enabled: false}
cni: {customConf: false, exclusive: true, chainingMode: none}
ipam:
  mode: cluster-pool
  operator: {clusterPoolIPv4PodCIDRList: [10.0.0.0/8]}
operator:
  image: {repository: quay.io/cilium/operator, tag: v1.19.6}
  replicas: 2
  unmanagedPodWatcher: {restart: true}
