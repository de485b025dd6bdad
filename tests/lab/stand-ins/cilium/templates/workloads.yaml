{{- define "environment" }}
- {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
- {name: NAMESPACE, value: {{ .Release.Namespace }}}
{{- if .Values.k8sServiceHost }}
- {name: KUBERNETES_SERVICE_HOST, value: {{ quote .Values.k8sServiceHost }}}
- {name: KUBERNETES_SERVICE_PORT, value: {{ quote .Values.k8sServicePort }}}
{{- end }}
{{- end }}
{{- range $name, $verbs := dict "cilium" "[get, list, watch]" "cilium-operator" "[get, list, watch, create, patch]" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ $.Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules:
  - apiGroups: ["", cilium.io, discovery.k8s.io, apiextensions.k8s.io, coordination.k8s.io]
    resources: [nodes, nodes/status, pods, services, configmaps, endpointslices, ciliumnodeconfigs, customresourcedefinitions, leases]
    verbs: {{ $verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cilium, namespace: {{ .Release.Namespace }}}
spec:
  selector:
    matchLabels: {k8s-app: cilium}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 2}
  template:
    metadata:
      labels: {k8s-app: cilium, app.kubernetes.io/name: cilium-agent}
      {{- if .Values.rollOutCiliumPods }}
      annotations:
        cilium.io/cilium-configmap-checksum: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
      {{- end }}
    spec:
      hostNetwork: true
      serviceAccountName: cilium
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 1
      tolerations:
        - operator: Exists
      containers:
        - name: cilium-agent
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default (print "v" .Chart.Version) }}
          command: [sh, -c, {{ print (.Files.Get "common.sh") (.Files.Get "services.sh") (.Files.Get "agent.sh") | toJson }}]
          env: {{- include "environment" . | nindent 12 }}
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9879, path: /healthz}
            periodSeconds: 2
          securityContext:
            capabilities:
              add: [NET_ADMIN, NET_RAW, SYS_ADMIN]
          volumeMounts:
            - {name: bin, mountPath: /host/opt/cni/bin}
            - {name: config, mountPath: /host/etc/cni/net.d}
            - {name: state, mountPath: /run/cilium}
            - {name: bpf, mountPath: /sys/fs/bpf}
      volumes:
        - {name: bpf, hostPath: {path: /sys/fs/bpf}}
        - {name: state, hostPath: {path: /run/cilium, type: DirectoryOrCreate}}
        - {name: bin, hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}}
        - {name: config, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cilium-operator, namespace: {{ .Release.Namespace }}}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {io.cilium/app: operator, name: cilium-operator}
  template:
    metadata:
      labels: {io.cilium/app: operator, name: cilium-operator, app.kubernetes.io/name: cilium-operator}
    spec:
      hostNetwork: true
      serviceAccountName: cilium-operator
      terminationGracePeriodSeconds: 1
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.cilium.io/agent-not-ready, operator: Exists}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {io.cilium/app: operator}
      containers:
        - name: cilium-operator
          image: {{ .Values.operator.image.repository }}-generic:v{{ .Chart.Version }}
          command: [sh, -c, {{ print (.Files.Get "common.sh") (.Files.Get "operator.sh") | toJson }}]
          env: {{- include "environment" . | nindent 12 }}
            - {name: SET_NODE_TAINTS, value: {{ quote .Values.operator.setNodeTaints }}}
