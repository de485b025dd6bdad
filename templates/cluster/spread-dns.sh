#!/bin/sh
# CoreDNS's replicas all land on whichever node is Ready first. Its own anti-affinity places a new one elsewhere.
pods=$(kubectl -n kube-system get pods -l k8s-app=kube-dns -o 'jsonpath={range .items[?(@.spec.nodeName)]}{.spec.nodeName} {.metadata.name}{"\n"}{end}')
if [ "$(printf '%s\n' "$pods" | wc -l)" -gt 1 ] && [ "$(printf '%s\n' "$pods" | cut -d' ' -f1 | sort -u | wc -l)" = 1 ]; then
  kubectl -n kube-system delete pod --wait=false "${pods##* }"
fi
