# Calls the probes' Service from the pod network, wherever drains send it, and notes each outcome on its host.
apiVersion: apps/v1
kind: Deployment
metadata: {name: caller, namespace: probes}
spec:
  selector:
    matchLabels: {app: caller}
  template:
    metadata:
      labels: {app: caller}
    spec:
      containers:
        - name: caller
          image: registry.lab.test/lab/busybox:1
          resources:
            requests: {cpu: 100m}
          command:
            - sh
            - -c
            - |
              trap exit TERM
              # Calico lets a pod start a moment before its traffic may pass.
              until timeout 2 wget -q -O /dev/null http://web.probes.svc.cluster.local./; do sleep 0.2; done
              while sleep 0.2; do
                said=$(timeout 2 wget -q -O - http://web.probes.svc.cluster.local./ 2>&1)
                [ "$said" = served ] || said="failed at $(date +%T): $said"
                echo "pod service $said" >>/calls/log
              done
          volumeMounts:
            - {name: calls, mountPath: /calls}
      volumes:
        - {name: calls, hostPath: {path: /var/log/calls, type: DirectoryOrCreate}}
