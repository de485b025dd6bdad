#!/bin/sh
# Reads this boot and its containers, and with the kubelet's credentials what the API says of NODE. Changes nothing.
own() {
  curl -fsSg --max-time 5 --noproxy '*' --cacert "$CERTIFICATES_DIR/ca.crt" --cert /var/lib/kubelet/pki/kubelet-client-current.pem \
    "$(sed -n 's/^ *server: *//p' /etc/kubernetes/kubelet.conf)/api/v1/$1" || true
}
record boot && cat /proc/sys/kernel/random/boot_id
record "the node" && own "nodes/$NODE"
record "its pods" && own "pods?fieldSelector=spec.nodeName=$NODE"
record containers && { ls "$CONTAINERD_STATE/io.containerd.runtime.v2.task/k8s.io" 2>/dev/null || true; }
