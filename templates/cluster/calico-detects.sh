#!/bin/sh
# Succeeds when calico-node's template has METHOD. Before that, its rollout would look complete.
found=$(kubectl -n "$NAMESPACE" get daemonset calico-node -o \
  'jsonpath={.spec.template.spec.containers[?(@.name=="calico-node")].env[?(@.name=="IP_AUTODETECTION_METHOD")].value}')
[ "$found" = "$METHOD" ] || { echo "it has ${found:-none}"; exit 1; }
