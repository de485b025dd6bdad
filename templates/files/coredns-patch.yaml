# Written by kubelift. A stopping CoreDNS serves for 5 s more, and must be seen as unready within them:
# only then does kube-proxy forget the UDP flows that lead to it.
spec:
  template:
    spec:
      containers:
        - name: coredns
          readinessProbe: {periodSeconds: 1, failureThreshold: 2, timeoutSeconds: 5}
