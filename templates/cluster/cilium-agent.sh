#!/bin/sh
# Succeeds when the agent on NODE serves Services.
agent=$(kubectl -n "$NAMESPACE" get pods --selector k8s-app=cilium --field-selector "spec.nodeName=$NODE" -o name)
line=$(kubectl -n "$NAMESPACE" exec "$agent" -c cilium-agent -- cilium-dbg status | grep '^KubeProxyReplacement:')
case $line in *True*) ;; *) echo "$line" && exit 1 ;; esac
