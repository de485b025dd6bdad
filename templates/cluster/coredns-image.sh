#!/bin/sh
# upgrade_coredns CONFIG: only the image moves, and only if it is kubeadm's own and older.
upgrade_coredns() {
  wanted=$(kubeadm config images list --config "$1" | grep /coredns:) || return 0
  present=$(kubectl -n kube-system get deployment coredns -o 'jsonpath={.spec.template.spec.containers[?(@.name=="coredns")].image}')
  if [ "${present%:*}" = "${wanted%:*}" ] && [ "$(printf '%s\n' "$present" "$wanted" | sort -V | tail -n 1)" != "$present" ]; then
    kubectl -n kube-system set image deployment/coredns "coredns=$wanted"
  fi
}
