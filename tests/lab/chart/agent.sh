#!/bin/sh
# Installs the CNI plugins, then follows the Nodes: this one's ranges go into the CNI
# configuration, and the others' into routes.
set -u
account=/var/run/secrets/kubernetes.io/serviceaccount

# put PATH MODE: replaces a file in one step, because containerd may read it at any moment.
put() {
  staged=$(dirname "$1")/.staged
  cat >"$staged" && chmod "$2" "$staged" && { cmp -s "$staged" "$1" || mv "$staged" "$1"; }
  rm -f "$staged"
}

configure() {
  jq -n --arg routes "$1" '[$routes | split(" ")[] | split(",")[0]] as $subnets | {cniVersion: "1.0.0", name: "lab", plugins: [
    {type: "ptp", ipam: {type: "host-local", dataDir: "/run/cni-ipam", ranges: [$subnets[] | [{subnet: .}]],
      routes: [$subnets[] | {dst: (if contains(":") then "::/0" else "0.0.0.0/0" end)}]}},
    {type: "portmap", capabilities: {portMappings: true}}]}' | put /host/net.d/10-lab.conflist 644
}

# The kubelet's own API address works before kube-proxy does. A watch opens with every Node that
# exists, and a short one gets over a server that went silent. A line ends in RANGE,ADDRESS for each family.
watch_nodes() {
  server=$(sed -n 's/^ *server: //p' /host/kubernetes/kubelet.conf)
  curl -gfsSN --connect-timeout 2 --max-time 35 --cacert $account/ca.crt --oauth2-bearer "$(cat $account/token)" \
    "$server/api/v1/nodes?watch=1&timeoutSeconds=30" |
    jq --unbuffered -r '.type as $event | .object | .metadata.name as $name | select(.spec.podCIDR)
      | [.status.addresses[]? | select(.type == "InternalIP").address] as $addresses
      | [.spec.podCIDRs[] as $range | "\($range),\(first($addresses[] | select(contains(":") == ($range | contains(":")))))"]
      | select(length > 0) | "\($event) \($name) \(join(" "))"'
}

for plugin in /usr/lib/cni/*; do put "/host/bin/${plugin##*/}" 755 <"$plugin"; done

trap exit TERM
while :; do
  watch_nodes | while read -r event name routes; do
    [ "$name" != "$NODE_NAME" ] || { configure "$routes"; continue; }
    for route in $routes; do
      if [ "$event" = DELETED ]; then ip route del "${route%,*}"; else ip route replace "${route%,*}" via "${route#*,}"; fi
    done
  done
  sleep 0.5
done &
wait
