# Makes worker-1's drain last, and shows on that host that it is under way.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slow
spec:
  selector:
    matchLabels: {app: slow}
  template:
    metadata:
      labels: {app: slow}
    spec:
      nodeSelector: {kubernetes.io/hostname: worker-1}
      terminationGracePeriodSeconds: 9
      containers:
        - name: slow
          image: registry.lab.test/lab/busybox:1
          command: [sleep, inf]
          lifecycle:
            preStop:
              exec: {command: [sleep, "8"]}
