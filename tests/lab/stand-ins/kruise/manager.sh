#!/bin/sh
# Like Kruise, it adopts the ownerless pods that a DaemonSet selects, and reports on them. It makes and replaces none.
trap exit TERM
group=/apis/apps.kruise.io/v1alpha1

# It keeps the chart's webhooks in an annotation that the chart sets empty.
webhooks=/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations
own_webhooks() {
  found=$(call $webhooks/kruise-mutating-webhook-configuration) || return
  [ -n "$(echo "$found" | jq -r .metadata.annotations.template)" ] ||
    patch $webhooks/kruise-mutating-webhook-configuration '{"metadata": {"annotations": {"template": "[]"}}}'
}

tend() {
  call $group/daemonsets >/tmp/sets && call /api/v1/pods >/tmp/pods || return
  jq -rs --arg group $group '.[1].items as $all | .[0].items[] | select(.metadata.deletionTimestamp | not) | . as $set
    | .metadata as {$namespace, $name, $uid, $generation}
    | [$all[] | select(.metadata | .namespace == $namespace and (.labels // {} | contains($set.spec.selector.matchLabels)))] as $pods
    | ($pods[].metadata | select(.ownerReferences | not) | "/api/v1/namespaces/\($namespace)/pods/\(.name) \(
        {metadata: {ownerReferences: [{apiVersion: $set.apiVersion, kind: "DaemonSet", $name, $uid, controller: true}]}})"),
      "\($group)/namespaces/\($namespace)/daemonsets/\($name)/status \({status: {observedGeneration: $generation,
        desiredNumberScheduled: ($pods | length), updatedNumberScheduled: ($pods | length),
        numberAvailable: ([$pods[] | select(any(.status.conditions[]?; .type == "Ready" and .status == "True"))] | length)}})"
    ' /tmp/sets /tmp/pods | while read -r object change; do patch "$object" "$change"; done
}
follow own_webhooks "$webhooks?" &
follow tend "$group/daemonsets?" &
wait
