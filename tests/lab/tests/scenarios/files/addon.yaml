# A chart's template: a DaemonSet on a host port, and a pod of a removed API that may run on master-2 or worker-1.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: controller}
spec:
  selector:
    matchLabels: {app: controller}
  template:
    metadata:
      labels: {app: controller}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: controller
          image: registry.lab.test/lab/busybox:1
          command: [sleep, inf]
          ports:
            - {containerPort: 80, hostPort: {{ .Values.controller.hostPort.ports.http }}}
---
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: placed}
spec:
  template:
    metadata:
      labels: {app: placed}
    spec:
      terminationGracePeriodSeconds: 1
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [worker-1]}]
              - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [master-2]}]
      containers:
        - {name: placed, image: registry.lab.test/lab/busybox:1, command: [sleep, inf]}
{{- if .Values.broken }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name}}
{{- end }}
