apiVersion: apps/v1
kind: DaemonSet
metadata: {name: unrelated}
spec:
  selector: {matchLabels: {app: unrelated}}
  template:
    metadata: {labels: {app: unrelated}}
    spec:
      nodeSelector: {runs: nowhere}
      containers: [{name: none, image: registry.lab.test/lab/busybox:1}]
