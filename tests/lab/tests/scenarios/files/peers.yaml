# A pod on every node, which calls each of the others by its address, and notes each outcome on its host.
# The lab carries the addresses between the hosts. Only these pods may reach port 8081.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: peer}
spec:
  selector:
    matchLabels: {app: peer}
  template:
    metadata:
      labels: {app: peer}
    spec:
      tolerations:
        - operator: Exists
      containers:
        - name: peer
          image: registry.lab.test/lab/busybox:1
          resources:
            requests: {cpu: 100m}
          env:
            - {name: OWN, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          command:
            - sh
            - -c
            - |
              trap exit TERM
              echo served >/tmp/index.html
              httpd -p 8080 -h /tmp && httpd -p 8081 -h /tmp
              # Calico lets a pod start a moment before its traffic may pass.
              until timeout 2 wget -q -O /dev/null http://peer.default.svc.cluster.local./; do sleep 0.2; done
              echo "$OWN" >/calls/address
              while sleep 0.4; do
                for peer in $(cat /calls/peers 2>/dev/null); do
                  [ "$peer" != "$OWN" ] && [ -e /calls/address ] || continue
                  said=$(timeout 2 wget -q -O - "http://$peer:8080/" 2>&1)
                  [ "$said" = served ] || said="failed at $(date +%T): $said"
                  echo "$OWN $peer $said" >>/calls/log
                done
              done
          lifecycle:
            # Serves on until the others have stopped calling it.
            preStop:
              exec: {command: [sh, -c, rm -f /calls/address && sleep 3]}
          volumeMounts:
            - {name: calls, mountPath: /calls}
      volumes:
        - {name: calls, hostPath: {path: /var/log/calls, type: DirectoryOrCreate}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: peers-only}
spec:
  podSelector:
    matchLabels: {app: peer}
  ingress:
    - ports: [{port: 8080}]
    - ports: [{port: 8081}]
      from:
        - podSelector:
            matchLabels: {app: peer}
---
apiVersion: v1
kind: Service
metadata: {name: peer}
spec:
  type: NodePort
  selector: {app: peer}
  ports:
    - {port: 80, targetPort: 8080, nodePort: 30080}
