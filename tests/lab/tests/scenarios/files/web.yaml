# A chart's template: a small HTTP server on a host port, in an ingress controller's place.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: registry.lab.test/{{ .Values.image }}
          command: [sh, -c, 'trap exit TERM; echo served >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
          ports:
            - {containerPort: 8080, hostPort: 8088}
