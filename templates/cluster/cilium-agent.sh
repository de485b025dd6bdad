#!/bin/sh
# Succeeds when the agent on NODE is Ready.
agent=$(kubectl -n "$NAMESPACE" get pods --selector k8s-app=cilium --field-selector "spec.nodeName=$NODE" -o \
  'jsonpath={range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")].status}{.metadata.deletionTimestamp}{"\n"}{end}' |
  sed -n 's/ True$//p')
[ -n "$agent" ] || { echo "no agent is Ready on $NODE"; exit 1; }

replaces_kube_proxy() {
  line=$(kubectl -n "$NAMESPACE" exec "$agent" -c cilium-agent -- cilium-dbg status | grep '^KubeProxyReplacement:')
  case $line in *True*) ;; *) echo "$line" && return 1 ;; esac
}
