#!/bin/sh
# Succeeds when NODE's controller manager is Ready, and allocates no ranges.
pod=$(api "/api/v1/namespaces/kube-system/pods/kube-controller-manager-$NODE?pretty=false" 5)
case $pod in *--allocate-node-cidrs=true*) echo "the old one is still there" && exit 1 ;; esac
case $pod in *'"type":"Ready","status":"True"'*) ;; *) echo "it is not Ready" && exit 1 ;; esac
