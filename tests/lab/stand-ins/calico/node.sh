#!/bin/sh
# Like calico-node, it announces the address that it detects, routes to the other nodes' pods through theirs, and
# masquerades what leaves for anywhere but a pool. Its routes and rules stay when it ends.
trap 'network_unavailable "$NODE_NAME" True CalicoIsDown; exit' TERM
pools=/apis/crd.projectcalico.org/v1/ippools

# The first that is found is the newest link which is not on a list, and Cilium's is not.
detect() {
  [ "$IP_AUTODETECTION_METHOD" = first-found ] || { echo "$HOST_IP" && return; }
  ip -o -4 address show | awk '$2 !~ /^(lo$|veth|cali|tunl|docker|cni|flannel|vxlan.calico)/ { split($4, found, "/") } END { print found[1] }'
}

route() {
  call $pools >/tmp/pools && call /api/v1/nodes >/tmp/nodes || return
  pool=$(jq -er 'first(.items[].spec | select(.disabled | not)).cidr' /tmp/pools) || return
  own=$(block "$pool" "$HOST_IP") address=$(detect)
  jq -r '.items[] | "\(first(.status.addresses[]? | select(.type == "InternalIP")).address) \(.metadata.annotations["projectcalico.org/IPv4Address"])"' \
    /tmp/nodes | while read -r peer announced; do
    if [ "$peer" != "$HOST_IP" ]; then
      [ "$announced" = null ] || ip route replace "$(block "$pool" "$peer").0/24" via "${announced%/*}" proto 12 ||
        ip route delete "$(block "$pool" "$peer").0/24"
    elif [ "$announced" != "$address/24" ]; then
      patch "/api/v1/nodes/$NODE_NAME/status" "{\"metadata\": {\"annotations\": {\"projectcalico.org/IPv4Address\": \"$address/24\"}}}"
    fi
  done
  ip route replace blackhole "$own.0/24" proto 12
  jq -r '"*nat", ":cali-POSTROUTING - [0:0]", ":cali-nat-outgoing - [0:0]", "-A cali-POSTROUTING -j cali-nat-outgoing",
    (.items[].spec | "-A cali-nat-outgoing -d \(.cidr) -j RETURN"),
    (.items[].spec | select(.natOutgoing) | "-A cali-nat-outgoing -s \(.cidr) -j MASQUERADE"),
    "COMMIT", "*filter", ":cali-FORWARD - [0:0]", "COMMIT"' /tmp/pools | iptables-restore -w --noflush || return
  feed nat POSTROUTING cali-POSTROUTING cali:postrouting
  feed filter FORWARD cali-FORWARD cali:forward
}

until route; do sleep 1; done
put /host/opt/cni/bin/calico 755 </usr/lib/cni/ptp
put /host/opt/cni/bin/calico-ipam 755 </usr/lib/cni/host-local
for plugin in loopback portmap; do put /host/opt/cni/bin/$plugin 755 </usr/lib/cni/$plugin; done
mkdir -p /sys/fs/bpf/calico/xdp
echo "$NODE_NAME" >/var/lib/calico/nodename
echo 'kind: Config' | put /host/etc/cni/net.d/calico-kubeconfig 600
jq -n --arg own "$own" '{cniVersion: "1.0.0", name: "k8s-pod-network", plugins: [{type: "calico", mtu: 1450,
  ipam: {type: "calico-ipam", dataDir: "/run/calico/ipam", subnet: "\($own).0/24", routes: [{dst: "0.0.0.0/0"}]}},
  {type: "portmap", capabilities: {portMappings: true}}]}' |
  put /host/etc/cni/net.d/10-calico.conflist 644
network_unavailable "$NODE_NAME" False CalicoIsUp
serve_health 127.0.0.1:9099
follow route "$pools?" '/api/v1/nodes?' &
wait
