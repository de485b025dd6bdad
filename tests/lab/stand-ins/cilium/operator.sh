#!/bin/sh
# Like Cilium's operator, it defines the custom resources at run time, leaves a lease, taints the nodes whose agent is not running,
# and declares the network up on the others.
trap exit TERM
until apply /apis/apiextensions.k8s.io/v1/customresourcedefinitions/ciliumnodeconfigs.cilium.io '
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ciliumnodeconfigs.cilium.io}
spec:
  group: cilium.io
  scope: Namespaced
  names: {kind: CiliumNodeConfig, plural: ciliumnodeconfigs, singular: ciliumnodeconfig}
  versions:
    - name: v2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [defaults, nodeSelector]
              properties:
                defaults: {type: object, additionalProperties: {type: string}}
                nodeSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
'; do sleep 1; done

until apply "/apis/coordination.k8s.io/v1/namespaces/$NAMESPACE/leases/cilium-operator-resource-lock" \
  '{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}'; do sleep 1; done

agents="/api/v1/namespaces/$NAMESPACE/pods?labelSelector=k8s-app%3Dcilium"
tend() {
  call "$agents" >/tmp/agents && call /api/v1/nodes >/tmp/nodes || return
  jq -rs --argjson taints "$SET_NODE_TAINTS" '"node.cilium.io/agent-not-ready" as $key
    | [.[0].items[] | select(any(.status.conditions[]?; .type == "Ready" and .status == "True")).spec.nodeName] as $running
    | .[1].items[] | .metadata.name as $name | any($running[]; . == $name) as $up
    | (select($up and all(.status.conditions[]; .type != "NetworkUnavailable" or .status == "True")) | "\($name) up"),
      (select(($up or $taints) and $up == any(.spec.taints[]?; .key == $key)) | "\($name) \({metadata: {resourceVersion: .metadata.resourceVersion},
        spec: {taints: [(.spec.taints[]? | select(.key != $key)), ({$key, effect: "NoSchedule"} | select($up | not))]}})")
    ' /tmp/agents /tmp/nodes | while read -r name change; do
    if [ "$change" = up ]; then network_unavailable "$name" False CiliumIsUp; else patch "/api/v1/nodes/$name" "$change"; fi
  done
}
follow tend "$agents&" '/api/v1/nodes?' &
wait
