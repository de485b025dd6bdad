#!/bin/bash
# Run on the lab's network: connects the host whose first process is $1 to the bridge.
set -euo pipefail
pid=$1 name=$2 address=$3 gateway=$4

# A fixed MAC address keeps the other hosts' neighbour tables right across a reboot.
ip link add "$name" type veth peer name eth0 address "$(printf '02:00:00:00:00:%02x' "${address##*.}")" netns "$pid"
ip link set "$name" master br0 up
nsenter --target "$pid" --net ip -batch - <<COMMANDS
link set lo up
link set eth0 up
address add $address/24 dev eth0
route add default via $gateway
COMMANDS
