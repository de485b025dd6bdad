#!/bin/sh
# Reads the pod network that a migration replaces. A kind that the cluster does not have is an empty list.
defined=$(kubectl get customresourcedefinitions -o name)
custom() {
  record "$1"
  if printf '%s\n' "$defined" | grep -q "/$2\$"; then kubectl get "$2" --all-namespaces -o json; else echo '{"items": []}'; fi
}

custom installations installations.operator.tigera.io
custom pools ippools.crd.projectcalico.org
custom peers bgppeers.crd.projectcalico.org
custom felix felixconfigurations.crd.projectcalico.org
for kind in gatewayapis managementclusterconnections istios; do
  custom "dependants $kind.operator.tigera.io" "$kind.operator.tigera.io"
done
record flannel
api '/api/v1/configmaps?fieldSelector=metadata.name=kube-flannel-cfg'
for kind in networkpolicies globalnetworkpolicies hostendpoints; do
  custom "policies $kind.crd.projectcalico.org" "$kind.crd.projectcalico.org"
done
for kind in adminnetworkpolicies baselineadminnetworkpolicies clusternetworkpolicies; do
  custom "policies $kind.policy.networking.k8s.io" "$kind.policy.networking.k8s.io"
done
record 'policies networkpolicies.networking.k8s.io'
api /apis/networking.k8s.io/v1/networkpolicies
record calico-node
api '/apis/apps/v1/namespaces/kube-system/daemonsets?fieldSelector=metadata.name=calico-node'
record webhooks
kubectl get mutatingwebhookconfigurations -o 'jsonpath={.items[*].webhooks[*].name}'
record host-ports
kubectl get pods --all-namespaces -o \
  'jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name}{"\t"}{.spec.hostNetwork}{"\t"}{.spec.containers[*].ports[*].hostPort}{"\n"}{end}'
