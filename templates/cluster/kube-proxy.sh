#!/bin/sh
# Tries kube-proxy's new settings on NODE alone, and goes back to those in PREVIOUS if it does not come up there.
# It has no readiness probe, so a rollout would not stop at a pod that fails.
own_pod() { kubectl -n kube-system "$@" pod -l k8s-app=kube-proxy --field-selector "spec.nodeName=$NODE"; }

try_here() {
  own_pod delete
  for _ in $(seq 60); do
    ! curl -fsg --noproxy '*' --max-time 2 -o /dev/null "http://$HEALTH/healthz" || return 0
    case $(own_pod get -o 'jsonpath={.items[*].status.containerStatuses[0].restartCount}') in '' | 0 | 1) ;; *) break ;; esac
    sleep 1
  done
  echo "kube-proxy does not come up, and gets its previous settings back. Its last log lines:"
  kubectl -n kube-system logs --tail 6 "$(own_pod get -o name)" | cut -c1-400
  kubectl -n kube-system patch configmap kube-proxy --patch-file "$PREVIOUS"
  own_pod delete
  return 1
}
