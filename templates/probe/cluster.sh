#!/bin/sh
# Reads the cluster through this node's API server, over one connection. Changes nothing.
asked=
ask() { echo "$1" && asked="$asked $2"; }
# A list by name is empty where a plain GET would fail, so every failure here is a real one.
named() { ask "$1" "$2/namespaces/kube-system/$3?fieldSelector=metadata.name=$4"; }

record questions
ask nodes '/api/v1/nodes?pretty=false'
named kubeadm-config /api/v1 configmaps kubeadm-config
named kubelet-config /api/v1 configmaps kubelet-config
named kube-proxy-config /api/v1 configmaps kube-proxy
ask daemonsets /apis/apps/v1/daemonsets
named coredns /apis/apps/v1 deployments coredns
named dns-service /api/v1 services kube-dns
named corefile /api/v1 configmaps coredns
named dns-budget /apis/policy/v1 poddisruptionbudgets "$DNS_BUDGET"
named migration /api/v1 configmaps "$MIGRATION"
named maintenance /api/v1 configmaps "$MAINTENANCE"
ask requests '/apis/certificates.k8s.io/v1/certificatesigningrequests?fieldSelector=spec.signerName=kubernetes.io/kubelet-serving'
ask system /api/v1/namespaces/kube-system
ask tokens '/api/v1/namespaces/kube-system/secrets?fieldSelector=type=bootstrap.kubernetes.io/token'
ask releases '/api/v1/secrets?labelSelector=owner%3Dhelm,status!%3Dsuperseded'
record answers
api "$asked"
