apiVersion: v1
kind: ServiceAccount
metadata: {name: tigera-operator, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tigera-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: tigera-operator, namespace: {{ .Release.Namespace }}}
---
apiVersion: operator.tigera.io/v1
kind: Installation
metadata: {name: default}
spec: {{ omit .Values.installation "enabled" | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tigera-operator, namespace: {{ .Release.Namespace }}}
spec:
  selector:
    matchLabels: {name: tigera-operator}
  template:
    metadata:
      labels: {name: tigera-operator, k8s-app: tigera-operator}
    spec:
      hostNetwork: true
      serviceAccountName: tigera-operator
      terminationGracePeriodSeconds: 1
      tolerations:
        - {effect: NoExecute, operator: Exists}
        - {effect: NoSchedule, operator: Exists}
      containers:
        - name: tigera-operator
          image: {{ with .Values.tigeraOperator }}{{ .registry }}/{{ .image }}:{{ .version }}{{ end }}
          command: [sh, -c, {{ print (.Files.Get "common.sh") (.Files.Get "operator.sh") | toJson }}]
          env:
            - {name: OPERANDS, value: {{ tpl (.Files.Get "operands.yaml") . | fromYaml | toJson | toJson }}}
