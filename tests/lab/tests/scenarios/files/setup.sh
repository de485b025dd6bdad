#!/bin/sh
# Prints what a cluster's maker chose: the kubelet's unit, the endpoint and the add-on.
set -eu
export KUBECONFIG=/etc/kubernetes/admin.conf
systemctl cat kubelet
cat /etc/hosts /etc/haproxy/haproxy.cfg
if [ -e $KUBECONFIG ]; then
  grep server: $KUBECONFIG
  kubectl -n kube-system get configmap kubeadm-config -o jsonpath='{.data.*}' | grep controlPlaneEndpoint
  kubectl -n kube-system get daemonset lab-network -o jsonpath='{.metadata.uid} {.metadata.generation}{"\n"}'
  kubectl -n kube-system get secrets -l owner=helm -o name
else
  grep server: /etc/kubernetes/kubelet.conf
fi
