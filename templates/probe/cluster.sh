#!/bin/sh
# Reads the cluster through this node's API server. Changes nothing.
# A list by name is empty where a plain GET would fail, so every failure here is a real one.
named() {
  record "$1"
  api "$2/namespaces/kube-system/$3?fieldSelector=metadata.name=$4"
}

record nodes
api /api/v1/nodes
named kubeadm-config /api/v1 configmaps kubeadm-config
named kubelet-config /api/v1 configmaps kubelet-config
named kube-proxy-config /api/v1 configmaps kube-proxy
record daemonsets
api /apis/apps/v1/daemonsets
named coredns /apis/apps/v1 deployments coredns
named dns-budget /apis/policy/v1 poddisruptionbudgets "$DNS_BUDGET"
named migration /api/v1 configmaps "$MIGRATION"
record system
api /api/v1/namespaces/kube-system
record tokens
api '/api/v1/namespaces/kube-system/secrets?fieldSelector=type=bootstrap.kubernetes.io/token'
record releases
api '/api/v1/secrets?labelSelector=owner%3Dhelm,status!%3Dsuperseded'
