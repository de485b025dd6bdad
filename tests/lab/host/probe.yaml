apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  selector: {app: server}
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      nodeSelector:
        kubernetes.io/hostname: "{server}"
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
      terminationGracePeriodSeconds: 1
      containers:
        - name: server
          image: registry.lab.test/lab/busybox:1
          command: [sh, -c, 'echo $NODE >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: client
spec:
  selector:
    matchLabels: {app: client}
  template:
    metadata:
      labels: {app: client}
    spec:
      nodeSelector:
        kubernetes.io/hostname: "{client}"
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
      terminationGracePeriodSeconds: 1
      containers:
        - name: client
          image: registry.lab.test/lab/busybox:1
          command: [sleep, inf]
