#!/bin/sh
# Succeeds when the token in FILE has signed cluster-info. The part of a token before the dot is public.
id=$(sed -n 's/^[ -]*token: "\([^.]*\)\..*/\1/p' "$FILE")
api /api/v1/namespaces/kube-public/configmaps/cluster-info | grep -q "jws-kubeconfig-$id"
