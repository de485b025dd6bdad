#!/bin/bash
# Run on the lab's network: connects the host whose first process is $1 to the bridge, and gives its `ip` the commands $4.
set -euo pipefail
pid=$1 name=$2 mac=$3 commands=$4

ip link add "$name" type veth peer name eth0 address "$mac" netns "$pid"
ip link set "$name" master br0 up
nsenter --target "$pid" --net ip -batch - <<COMMANDS
link set lo up
link set eth0 up
$commands
COMMANDS
