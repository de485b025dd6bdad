image: {repository: quay.io/cilium/cilium}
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
bpf: {enableTCX: true, masquerade: false, hostLegacyRouting: false}
egressGateway: {enabled: false}
cni: {customConf: false, exclusive: true, chainingMode: none}
ipam:
  mode: cluster-pool
  operator: {clusterPoolIPv4PodCIDRList: [10.0.0.0/8]}
extraConfig: {}
preflight:
  enabled: false
  image: {repository: quay.io/cilium/cilium}
operator:
  setNodeTaints: true
  image: {repository: quay.io/cilium/operator}
  replicas: 2
  unmanagedPodWatcher: {restart: true}
