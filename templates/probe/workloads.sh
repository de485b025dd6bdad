#!/bin/sh
# Reads what a drain would meet.
record budgets
api /apis/policy/v1/poddisruptionbudgets
record pods
kubectl get pods --all-namespaces --field-selector status.phase!=Succeeded,status.phase!=Failed -o \
  'jsonpath={range .items[*]}{.metadata.namespace}{"\t"}{.metadata.name}{"\t"}{.spec.nodeName}{"\t"}{.metadata.ownerReferences[?(@.controller==true)].kind}{"\t"}{.metadata.ownerReferences[?(@.controller==true)].name}{"\t"}{.metadata.labels}{"\t"}{.spec.tolerations}{"\n"}{end}'
for minor in ${MINORS:-}; do
  record "stable $minor"
  (use_proxy && curl -fsSL --max-time 15 --config "$(login_of 1)" "$DOWNLOADS/stable-1.$minor.txt" 2>/dev/null) || true
done
