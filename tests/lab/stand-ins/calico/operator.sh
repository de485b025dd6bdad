#!/bin/sh
# Like Calico's operator, it fills in the Installation's defaults, makes the rest from it, and holds finalizers that
# only it takes off. It leaves the pools behind.
trap exit TERM
installations=/apis/operator.tigera.io/v1/installations
paths() { printf '%s\n' "$OPERANDS" | jq -r 'keys[]'; }
field() { jq -r ".items[0]$1" /tmp/installations; }

install() {
  case $(field '.spec.calicoNetwork.nodeAddressAutodetectionV4 // {} | with_entries(select(.value)) | keys | join(" ")') in
    '') patch $installations/default '{"spec": {"calicoNetwork": {"nodeAddressAutodetectionV4": {"firstFound": true}}}}'; return ;;
    firstFound) method=first-found ;;
    kubernetes) method=kubernetes-internal-ip ;;
    *) echo "no more than one method of finding the address may be set" && return 0 ;;
  esac
  # The list is atomic, so this takes it from Helm.
  [ "$(field '.spec.calicoNetwork.ipPools[0].blockSize')" != null ] ||
    { patch $installations/default "$(field ' | {spec: {calicoNetwork: {ipPools: [.spec.calicoNetwork.ipPools[] + {blockSize: 26}]}}}')"; return; }
  patch $installations/default '{"metadata": {"finalizers": ["tigera.io/operator-cleanup"]}}' || return
  apply /apis/crd.projectcalico.org/v1/ippools/default-ipv4-ippool "$(field '.spec.calicoNetwork.ipPools[0] |
    {apiVersion: "crd.projectcalico.org/v1", kind: "IPPool", metadata: {name: "default-ipv4-ippool"},
      spec: {cidr, natOutgoing: true, vxlanMode: "Always"}}')" || return
  for each in $(paths); do
    apply "$each" "$(printf '%s\n' "$OPERANDS" | jq --arg path "$each" --arg method "$method" --arg port "$(field .spec.nodeMetricsPort)" '.[$path]
      | .metadata.name = ($path | split("/")[-1])
      | (.. | objects | select(.name == "IP_AUTODETECTION_METHOD").value) = $method
      | (.. | objects | select(.name == "FELIX_PROMETHEUSMETRICSPORT").value) = $port')" || return
  done
  patch $installations/default/status \
    "$(field ' | {status: {conditions: [{type: "Degraded", status: "False", observedGeneration: .metadata.generation}]}}')"
}

uninstall() {
  for each in $(paths); do call "$each" -X DELETE -o /dev/null 2>/dev/null; done
  [ "$(call /api/v1/namespaces/calico-system/pods | jq '.items | length')" = 0 ] || return
  for each in $(paths) $installations/default; do patch "$each" '{"metadata": {"finalizers": null}}' 2>/dev/null; done
}

reconcile() {
  call $installations >/tmp/installations || return
  case $(field '.metadata | "\(.name) \(.deletionTimestamp)"') in
    'default null') install ;;
    default*) uninstall ;;
  esac
}
follow reconcile "$installations?" &
wait
