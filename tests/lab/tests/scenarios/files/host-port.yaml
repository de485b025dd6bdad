apiVersion: apps/v1
kind: DaemonSet
metadata: {name: host-port}
spec:
  selector:
    matchLabels: {app: host-port}
  template:
    metadata:
      labels: {app: host-port}
    spec:
      terminationGracePeriodSeconds: 1
      tolerations:
        - operator: Exists
      containers:
        - name: server
          image: registry.lab.test/lab/busybox:1
          command: [sh, -c, 'trap exit TERM; echo served >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
          ports:
            - {containerPort: 8080, hostPort: 8088}
