{{- range $kind := ternary (list "DaemonSet" "Deployment") list .Values.preflight.enabled }}
---
apiVersion: apps/v1
kind: {{ $kind }}
metadata:
  name: cilium-pre-flight-check
  namespace: {{ $.Release.Namespace }}
spec:
  selector:
    matchLabels: {k8s-app: cilium-pre-flight-check-{{ lower $kind }}}
  template:
    metadata:
      labels: {k8s-app: cilium-pre-flight-check-{{ lower $kind }}, app.kubernetes.io/name: cilium-pre-flight-check}
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      tolerations:
        - operator: Exists
      containers:
        - name: check
          image: {{ with $.Values.preflight.image }}{{ .repository }}:{{ .tag | default (print "v" $.Chart.Version) }}{{ end }}
          command: [sleep, inf]
{{- end }}
