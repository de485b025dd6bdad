#!/bin/sh
# Like flanneld, it takes the link that it is told or else the default route's link, keeps a VXLAN mesh
# between the nodes' ranges, and masquerades what enters or leaves them. All of that stays when it ends.
trap exit TERM
address_on() { ip -o -4 address show "$@" | awk '{ sub("/.*", "", $4); print $4; exit }'; }
source_to() { ip route get "$1" | sed -n 's/.* src \([^ ]*\).*/\1/p'; }
address=
for word; do
  case $word in
    --iface=*) is_told=yes address=${address:-$(address_on to "${word#*=}")} ;;
    --iface-can-reach=*) is_told=yes address=${address:-$(source_to "${word#*=}")} ;;
  esac
done
[ -n "${is_told:-}" ] || address=$(address_on dev "$(ip route show default | awk '{ print $5; exit }')")
[ -n "$address" ] || { echo "Failed to find interface to use" && exit 1; }

until own=$(call "/api/v1/nodes/$NODE_NAME" | jq -er .spec.podCIDR); do sleep 1; done
mac() { printf '02:f1:00:00:00:%02x' "${1##*.}"; }
ip link show flannel.1 >/dev/null 2>&1 ||
  ip link add flannel.1 address "$(mac "$address")" mtu 1450 type vxlan id 1 local "$address" dstport 8472 nolearning
ip link set flannel.1 up
ip address replace "${own%/*}/32" dev flannel.1

iptables-restore -w --noflush <<RULES || exit
*nat
:FLANNEL-POSTRTG - [0:0]
-A FLANNEL-POSTRTG -m mark --mark 0x4000/0x4000 -j RETURN
-A FLANNEL-POSTRTG -s $own -d $NETWORK -j RETURN
-A FLANNEL-POSTRTG -d $own -j RETURN
-A FLANNEL-POSTRTG -s $NETWORK ! -d 224.0.0.0/4 -j MASQUERADE
-A FLANNEL-POSTRTG ! -s $NETWORK -d $NETWORK -j MASQUERADE
COMMIT
RULES
set -- POSTROUTING -m comment --comment 'flanneld masq' -j FLANNEL-POSTRTG
iptables -w -t nat -C "$@" 2>/dev/null || iptables -w -t nat -A "$@"

mesh() {
  nodes=$(call /api/v1/nodes) || return
  echo "$nodes" | jq -r '.items[] | "\(.metadata.annotations["flannel.alpha.coreos.com/public-ip"]) \(.spec.podCIDR)"' |
    while read -r peer range; do
      case $peer in null | "$address") continue ;; esac
      ip neighbour replace "${range%/*}" lladdr "$(mac "$peer")" dev flannel.1
      /usr/sbin/bridge fdb replace "$(mac "$peer")" dev flannel.1 dst "$peer"
      ip route replace "$range" via "${range%/*}" dev flannel.1 onlink
    done
}

until patch "/api/v1/nodes/$NODE_NAME/status" "{\"metadata\": {\"annotations\": {\"flannel.alpha.coreos.com/public-ip\": \"$address\"}}}" &&
  mesh; do sleep 1; done
echo "FLANNEL_SUBNET=$own" >/run/flannel/subnet.env
put /host/opt/cni/bin/flannel 755 </usr/lib/cni/bridge
jq -n --arg own "$own" '{cniVersion: "1.0.0", name: "cbr0", plugins: [{type: "flannel", bridge: "cni0", mtu: 1450,
  hairpinMode: true, isDefaultGateway: true, ipam: {type: "host-local", subnet: $own}},
  {type: "portmap", capabilities: {portMappings: true}}]}' | put /host/etc/cni/net.d/10-flannel.conflist 644
network_unavailable "$NODE_NAME" False FlannelIsUp
serve_health 127.0.0.1:8081
follow mesh '/api/v1/nodes?' &
wait
