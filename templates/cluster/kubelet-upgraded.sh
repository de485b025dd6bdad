#!/bin/sh
# Succeeds when NODE is Ready with the kubelet of VERSION.
state=$(kubectl get node "$NODE" -o 'jsonpath={.status.nodeInfo.kubeletVersion} Ready={.status.conditions[?(@.type=="Ready")].status}')
case $state in "$VERSION Ready=True" | "$VERSION"[+-]*' Ready=True') ;; *) echo "$NODE reports $state" && exit 1 ;; esac
