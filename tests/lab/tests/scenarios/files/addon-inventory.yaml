scheduling_policies:
  - name: control-planes
    podSelector: {matchLabels: {app: placed}}
    tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [master-1]}]
            - matchFields: [{key: metadata.name, operator: In, values: [master-2]}]
plugins:
  kruise:
    {chart}
  nginx-ingress-controller:
    install: true
    chart: ingress
    workload: builtin
    values: {broken: true}
