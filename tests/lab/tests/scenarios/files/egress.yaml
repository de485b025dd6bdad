apiVersion: cilium.io/v2
kind: CiliumEgressGatewayPolicy
metadata: {name: by-worker-2}
spec:
  selectors:
    - podSelector:
        matchLabels: {app: client}
  destinationCIDRs: [192.0.2.1/32]
  egressGateway:
    nodeSelector:
      matchLabels: {kubernetes.io/hostname: worker-2}
