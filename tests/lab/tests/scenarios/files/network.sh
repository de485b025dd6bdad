#!/bin/sh
# Prints what pod networks and kube-proxy keep on a host, one thing a line, without what belongs to single pods.
find /etc/cni/net.d /opt/cni/bin/calico* /opt/cni/bin/cilium* /opt/cni/bin/flannel* /var/lib/calico /run/calico /run/cilium \
  /run/flannel /etc/sysctl.d /sys/fs/bpf/* -maxdepth 1 ! -name '*.debug' ! -path '/sys/fs/bpf/tc*' 2>/dev/null
find /sys/fs/bpf/tc -type f 2>/dev/null
pods='veth|cali[0-9a-f]{11}|lxc[0-9a-f]{12}'
for link in $(ip -o link show | cut -d' ' -f2 | sed 's/[@:].*//' | grep -vE "$pods"); do
  echo "$link"
  for side in ingress egress; do tc filter show dev "$link" $side; done
done
ip route show table all | grep -vE "$pods|table local|^fe80"
ip rule show
iptables-save | grep -vE "^[#*]|KUBE-(SEP|SVC)-|CNI-DN|$pods|cali-(p[io]|pr[io]|to-wl|from-wl)|no endpoints" | sed 's/ \[[0-9:]*\]$//'
