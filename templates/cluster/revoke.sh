#!/bin/sh
# Deletes the uploaded certificates, the token that kubeadm made to expire them, and last our own tokens,
# by which a later run would see that this one did not get here.
rm -f "$FILE"
# An init that failed may have left no cluster to ask. The run that finishes it revokes what there is.
[ ! -e "$INIT_MARKER" ] || kubectl get --raw /readyz --request-timeout=3s >/dev/null 2>&1 || exit 0
[ -e "$KUBECONFIG" ] || exit 0
holder=$(kubectl -n kube-system get secret kubeadm-certs --ignore-not-found -o 'jsonpath={.metadata.ownerReferences[*].name}')
ours=$(kubectl -n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token \
  -o "jsonpath={.items[?(@.data.description==\"$DESCRIPTION\")].metadata.name}")
printf '%s\n' kubeadm-certs "$holder" "$ours" | xargs kubectl -n kube-system delete secret --ignore-not-found --wait=false
