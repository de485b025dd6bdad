#!/bin/sh
# Reads how each node differs from this one, and what other tools have left here. Changes nothing.
record pods && api '/api/v1/namespaces/kube-system/pods?labelSelector=tier%3Dcontrol-plane'
set +e
exec 2>/dev/null
for node in $NODES; do record "kubelet $node" && api "/api/v1/nodes/$node/proxy/configz" 5; done
record held && { apt-mark showhold || sed -n 's/^\([0-9]*:\)\?\([a-z].*\)-[0-9]*:\?[0-9].*-.*/\2/p' /etc/dnf/plugins/versionlock.list; }
record timers && systemctl list-unit-files --no-legend --state=enabled 'k8s-certs-renew.timer' | cut -d' ' -f1
record tool
[ ! -e /etc/kubernetes/kubelet.env ] || echo Kubespray
[ ! -e /etc/kubeone ] || echo KubeOne
[ ! -e /etc/kubemarine ] || echo KubeMarine
