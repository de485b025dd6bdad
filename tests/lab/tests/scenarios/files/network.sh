#!/bin/sh
# Prints what pod networks and kube-proxy keep on a host, one thing a line, without what belongs to single pods.
find /etc/cni/net.d /opt/cni/bin/calico* /opt/cni/bin/cilium* /var/lib/calico /run/calico /run/cilium -maxdepth 1 2>/dev/null
ip -o link show | cut -d' ' -f2 | grep -v ^veth
ip route show | grep -v veth
iptables-save | grep -vE '^#|KUBE-(SEP|SVC)-|CNI-DN' | sed 's/ \[[0-9:]*\]$//'
