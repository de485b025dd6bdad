apiVersion: v1
kind: Namespace
metadata:
  name: {{ name }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: {{ name }}
  name: {{ name }}
spec:
  selector:
    matchLabels: {app: {{ name }}}
  template:
    metadata:
      labels: {app: {{ name }}}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: probe
          image: {{ image }}
          # Answers each client with the address that it sees.
          command:
            - sh
            - -ec
            - |
              mkdir -p /www/cgi-bin
              printf '#!/bin/sh\necho\necho "$REMOTE_ADDR"\n' >/www/cgi-bin/client
              chmod +x /www/cgi-bin/client
              trap exit TERM
              httpd -f -p 0.0.0.0:8080 -h /www &
              wait $!
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: www, mountPath: /www}
      volumes:
        - {name: www, emptyDir: {}}
