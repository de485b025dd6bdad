# What the operator makes, by its path in the API. The names sort in the order in which they are needed.
/api/v1/namespaces/calico-system:
  apiVersion: v1
  kind: Namespace
/api/v1/namespaces/calico-system/serviceaccounts/calico-node:
  apiVersion: v1
  kind: ServiceAccount
  metadata: {finalizers: [tigera.io/cni-protector]}
/apis/apps/v1/namespaces/calico-system/daemonsets/calico-node:
  apiVersion: apps/v1
  kind: DaemonSet
  spec:
    selector:
      matchLabels: {k8s-app: calico-node}
    template:
      metadata:
        labels: {k8s-app: calico-node}
      spec:
        hostNetwork: true
        serviceAccountName: calico-node
        priorityClassName: system-node-critical
        terminationGracePeriodSeconds: 5
        tolerations:
          - operator: Exists
        containers:
          - name: calico-node
            image: {{ .Values.installation.registry }}calico/node:{{ .Chart.Version }}
            command: [sh, -c, {{ print (.Files.Get "common.sh") (.Files.Get "node.sh") | toJson }}]
            env:
              - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
              - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
              - {name: IP_AUTODETECTION_METHOD, value: first-found}
              - {name: FELIX_PROMETHEUSMETRICSPORT, value: ""}
            readinessProbe:
              httpGet: {host: 127.0.0.1, port: 9099, path: /healthz}
              periodSeconds: 2
            securityContext:
              capabilities:
                add: [NET_ADMIN, NET_RAW]
            volumeMounts:
              - {name: bin, mountPath: /host/opt/cni/bin}
              - {name: config, mountPath: /host/etc/cni/net.d}
              - {name: state, mountPath: /var/lib/calico}
              - {name: bpf, mountPath: /sys/fs/bpf}
        volumes:
          - {name: bpf, hostPath: {path: /sys/fs/bpf}}
          - {name: bin, hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}}
          - {name: config, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
          - {name: state, hostPath: {path: /var/lib/calico, type: DirectoryOrCreate}}
/apis/apps/v1/namespaces/calico-system/deployments/calico-kube-controllers:
  apiVersion: apps/v1
  kind: Deployment
  spec:
    selector:
      matchLabels: {k8s-app: calico-kube-controllers}
    template:
      metadata:
        labels: {k8s-app: calico-kube-controllers}
      spec:
        terminationGracePeriodSeconds: 1
        tolerations:
          - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
        containers:
          - name: calico-kube-controllers
            image: {{ .Values.installation.registry }}calico/kube-controllers:{{ .Chart.Version }}
            command: [sleep, inf]
/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/calico-node:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {finalizers: [tigera.io/cni-protector]}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: calico-node}
  subjects:
    - {kind: ServiceAccount, name: calico-node, namespace: calico-system}
/apis/rbac.authorization.k8s.io/v1/clusterroles/calico-node:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {finalizers: [tigera.io/cni-protector]}
  rules:
    - {apiGroups: ["", crd.projectcalico.org], resources: [nodes, nodes/status, ippools], verbs: [get, list, watch, patch]}
