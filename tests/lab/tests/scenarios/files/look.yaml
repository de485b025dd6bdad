# Sees the kernel as a network agent does: one container is privileged, and the other has Cilium's hostPaths.
apiVersion: v1
kind: Pod
metadata: {name: look, namespace: kube-system}
spec:
  nodeName: master-1
  hostNetwork: true
  # With none, the object would go before its containers do.
  terminationGracePeriodSeconds: 1
  containers:
    - name: privileged
      image: registry.lab.test/lab/busybox:1
      command: [sleep, inf]
      securityContext: {privileged: true}
      volumeMounts:
        - {name: proc, mountPath: /hostproc}
        - {name: bpf, mountPath: /sys/fs/bpf}
    - name: mounted
      image: registry.lab.test/lab/busybox:1
      command: [sleep, inf]
      volumeMounts:
        - {name: kernel, mountPath: /host/proc/sys/kernel}
  volumes:
    - {name: proc, hostPath: {path: /proc}}
    - {name: kernel, hostPath: {path: /proc/sys/kernel}}
    - {name: bpf, hostPath: {path: /sys/fs/bpf}}
