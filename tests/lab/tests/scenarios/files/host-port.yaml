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
      containers:
        - name: server
          image: registry.lab.test/lab/busybox:1
          command: [sh, -c, 'echo served >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
          ports:
            - {containerPort: 8080, hostPort: 8088}
