#!/bin/sh
# preflight NAMESPACE TIMEOUT HELM-TEMPLATE...: runs Cilium's own check, which pulls the new images onto every node and
# has the new version read the policies. No agent is touched, and its objects go again whatever it finds.
preflight() (
  namespace=$1 timeout=$2 status=0
  shift 2
  export PODS=app.kubernetes.io/name=cilium-pre-flight-check
  "$@" >"$DIR/preflight.yaml"
  kubectl apply -f "$DIR/preflight.yaml"
  for kind in DaemonSet Deployment; do
    grep -qx "kind: $kind" "$DIR/preflight.yaml" || continue
    unless_stuck kubectl -n "$namespace" rollout status "$kind/cilium-pre-flight-check" --timeout "$timeout" || { status=$? && break; }
  done
  kubectl delete --ignore-not-found -f "$DIR/preflight.yaml" >/dev/null
  [ $status = 0 ] || echo "Cilium's pre-flight check failed, so the Cilium that runs is left as it is" >&2
  return $status
)
