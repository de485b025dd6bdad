#!/bin/sh
# Deletes the uploaded certificates, the token that kubeadm made to expire them, and last our own tokens,
# by which a later run would see that this one did not get here.
rm -f "$FILE"
[ -e "$KUBECONFIG" ] || exit 0
holder=$(kubectl -n kube-system get secret kubeadm-certs --ignore-not-found -o 'jsonpath={.metadata.ownerReferences[*].name}')
ours=$(kubectl -n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token \
  -o "jsonpath={.items[?(@.data.description==\"$DESCRIPTION\")].metadata.name}")
printf '%s\n' kubeadm-certs "$holder" "$ours" | xargs kubectl -n kube-system delete secret --ignore-not-found --wait=false
