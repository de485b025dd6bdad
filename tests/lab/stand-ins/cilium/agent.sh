#!/bin/sh
# Like Cilium's agent, it reads its settings once, keeps a VXLAN mesh whether or not it wires pods, and leaves its
# links and rules in place when it ends.
trap exit TERM
until
  call "/api/v1/namespaces/$NAMESPACE/configmaps/cilium-config" >/tmp/config &&
    call "/api/v1/nodes/$NODE_NAME" >/tmp/node &&
    call "/apis/cilium.io/v2/namespaces/$NAMESPACE/ciliumnodeconfigs" >/tmp/overrides
do sleep 1; done
jq -rs '.[1].metadata.labels as $labels
  | reduce (.[2].items | sort_by(.metadata.name)[].spec
      | select(.nodeSelector.matchLabels // {} | to_entries | all($labels[.key] == .value))) as $spec (.[0].data; . + $spec.defaults)
  | to_entries[] | "\(.key)=\(.value)"' /tmp/config /tmp/node /tmp/overrides | tee /tmp/settings
setting() { sed -n "s/^$1=//p" /tmp/settings; }
is_on() { [ "$(setting "$1")" = true ]; }
fatal() { echo "level=fatal msg=\"$*\"" && exit 1; }

! is_on auto-direct-node-routes || fatal "auto-direct-node-routes cannot be used with tunneling"
is_on enable-bpf-masquerade || ! is_on enable-egress-gateway || fatal "the egress gateway needs BPF masquerading"
[ "$(setting ipam) $(setting routing-mode)" = 'cluster-pool tunnel' ] || fatal "the stand-in has only cluster-pool and tunnel"

pool=$(setting cluster-pool-ipv4-cidr) native=$(setting ipv4-native-routing-cidr) conf=$(setting write-cni-conf-when-ready)
own=$(block "$pool" "$HOST_IP")
mac() { printf '02:c1:00:00:00:%02x' "${1##*.}"; }

ip link show cilium_host >/dev/null 2>&1 || ip link add cilium_host type veth peer name cilium_net
ip -d link show cilium_vxlan 2>/dev/null | grep -q "dstport $(setting tunnel-port) " || {
  ip link delete cilium_vxlan 2>/dev/null
  ip link add cilium_vxlan address "$(mac "$HOST_IP")" mtu 1450 type vxlan id 2 local "$HOST_IP" dstport "$(setting tunnel-port)" nolearning
}
for link in cilium_host cilium_net cilium_vxlan; do ip link set $link up || fatal "cannot bring $link up"; done
ip address replace "$own.254/32" dev cilium_host

# Whatever else enters the tunnel, the old network's pods too, comes from the node's own address in the pool.
iptables-restore -w --noflush <<RULES || fatal "cannot masquerade"
*nat
:CILIUM_POST_nat - [0:0]
-A CILIUM_POST_nat -d $own.0/24 -j RETURN
-A CILIUM_POST_nat -s $own.0/24 ! -d ${native:-$own.0/24} ! -o cilium_+ -j MASQUERADE
-A CILIUM_POST_nat ! -s $own.0/24 -o cilium_vxlan -j SNAT --to-source $own.254
COMMIT
RULES
# Each start puts its jump first again.
jump='cilium-feeder: CILIUM_POST_nat'
iptables -w -t nat -I POSTROUTING -m comment --comment "$jump" -j CILIUM_POST_nat
iptables -w -t nat -S POSTROUTING | grep -e ^-A | grep -nF "$jump" | sed '1d; s/:.*//' | sort -rn | xargs -rn1 iptables -w -t nat -D POSTROUTING

# Without tcx, a filter stays on the host's link, and needs a pinned map to let anything out.
maps=/sys/fs/bpf/tc/globals
if is_on kube-proxy-replacement && ! is_on enable-tcx && [ ! -e $maps/cilium_calls_netdev ]; then
  { mkdir -p $maps && load-filter $maps/cil_to_netdev $maps/cilium_calls_netdev && /usr/sbin/tc qdisc replace dev eth0 clsact &&
    /usr/sbin/tc filter add dev eth0 egress pref 1 bpf direct-action pinned $maps/cil_to_netdev && rm $maps/cil_to_netdev; } ||
    fatal "cannot attach the filter"
fi

mesh() {
  nodes=$(call /api/v1/nodes) || return
  for peer in $(echo "$nodes" | jq -r '.items[].status.addresses[]? | select(.type == "InternalIP").address'); do
    [ "$peer" != "$HOST_IP" ] || continue
    there=$(block "$pool" "$peer")
    ip neighbour replace "$there.254" lladdr "$(mac "$peer")" dev cilium_vxlan
    /usr/sbin/bridge fdb replace "$(mac "$peer")" dev cilium_vxlan dst "$peer"
    ip route replace "$there.0/24" via "$there.254" dev cilium_vxlan onlink src "$own.254"
  done
  [ -z "$conf" ] || wire_pods
}

wire_pods() {
  jq -n --arg own "$own" --arg chaining "$(setting cni-chaining-mode)" '{cniVersion: "1.0.0",
    name: (if $chaining == "portmap" then "portmap" else "cilium" end), plugins: [
    {type: "cilium-cni", mtu: 1450, ipam: {type: "host-local", dataDir: "/run/cilium/ipam", routes: [{dst: "0.0.0.0/0"}],
      subnet: "\($own).0/24", rangeEnd: "\($own).250"}},
    ({type: "portmap", capabilities: {portMappings: true}} | select($chaining == "portmap"))]}' | put "$conf" 644
  is_on cni-exclusive || return 0
  for other in "${conf%/*}"/*.conf "${conf%/*}"/*.conflist; do
    [ ! -e "$other" ] || [ "$other" = "$conf" ] || mv "$other" "$other.cilium_bak"
  done
}

# host-local keeps its leases under the network's name, which the chaining mode changes.
mkdir -p /run/cilium/ipam/cilium
ln -sfn cilium /run/cilium/ipam/portmap
put /host/opt/cni/bin/cilium-cni 755 </usr/lib/cni/ptp
for plugin in loopback host-local; do [ -e /host/opt/cni/bin/$plugin ] || put /host/opt/cni/bin/$plugin 755 </usr/lib/cni/$plugin; done

replacement=False
if is_on kube-proxy-replacement; then
  replacement=True health=$(setting kube-proxy-replacement-healthz-bind-address)
  [ -z "$health" ] || serve_health "$health" || fatal "cannot listen on $health"
  until balance; do sleep 1; done
  follow balance '/api/v1/services?' '/apis/discovery.k8s.io/v1/endpointslices?' &
fi
until mesh; do sleep 1; done
printf '#!/bin/sh\necho "KubeProxyReplacement:    %s"\n' $replacement >/bin/cilium-dbg
chmod +x /bin/cilium-dbg
serve_health 127.0.0.1:9879
follow mesh '/api/v1/nodes?' &
wait
