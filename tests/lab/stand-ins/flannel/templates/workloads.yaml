apiVersion: v1
kind: ServiceAccount
metadata: {name: flannel}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: flannel}
rules:
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: flannel}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flannel}
subjects:
  - {kind: ServiceAccount, name: flannel, namespace: {{ .Release.Namespace }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel-cfg}
data:
  net-conf.json: '{"Network": "{{ .Values.podCidr }}", "Backend": {"Type": "vxlan"}}'
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-flannel-ds}
spec:
  selector:
    matchLabels: {app: flannel}
  template:
    metadata:
      labels: {app: flannel}
    spec:
      hostNetwork: true
      serviceAccountName: flannel
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 1
      tolerations:
        - operator: Exists
      containers:
        - name: kube-flannel
          image: {{ .Values.flannel.image.repository }}:{{ .Values.flannel.image.tag }}
          command: [sh, -c, {{ print (.Files.Get "common.sh") (.Files.Get "agent.sh") | toJson }}, flanneld]
          args: {{ toJson .Values.flannel.args }}
          resources: {{ toJson .Values.flannel.resources }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NETWORK, value: {{ .Values.podCidr }}}
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 8081, path: /healthz}
            periodSeconds: 1
          securityContext:
            capabilities:
              add: [NET_ADMIN, NET_RAW]
          volumeMounts:
            - {name: bin, mountPath: /host/opt/cni/bin}
            - {name: config, mountPath: /host/etc/cni/net.d}
            - {name: state, mountPath: /run/flannel}
      volumes:
        - {name: bin, hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}}
        - {name: config, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /run/flannel, type: DirectoryOrCreate}}
