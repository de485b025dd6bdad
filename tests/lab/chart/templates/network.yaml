apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      hostNetwork: true
      serviceAccountName: {{ .Release.Name }}
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: {{ .Values.image }}
          command:
            - sh
            - -c
            - |
              {{- .Files.Get "agent.sh" | nindent 14 }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            capabilities:
              add: [NET_ADMIN]
          volumeMounts:
            - {name: bin, mountPath: /host/bin}
            - {name: config, mountPath: /host/net.d}
            - {name: kubernetes, mountPath: /host/kubernetes, readOnly: true}
      volumes:
        - {name: bin, hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}}
        - {name: config, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
        - {name: kubernetes, hostPath: {path: /etc/kubernetes, type: Directory}}
