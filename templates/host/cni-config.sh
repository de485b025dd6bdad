#!/bin/sh
# containerd gives new pods the network of the first file here. WANTED is Cilium's.
cd /etc/cni/net.d || exit

first_config() { printf '%s\n' * | LC_ALL=C sort | grep -m1 -E '\.(conf|conflist|json)$'; }

is_first() {
  first=$(first_config) || true
  [ "$first" = "$WANTED" ] || { echo "the first configuration is ${first:-missing}"; return 1; }
}

restore_others() {
  for hidden in *.cilium_bak; do [ ! -e "$hidden" ] || mv -f "$hidden" "${hidden%.cilium_bak}"; done
  rm -f "$WANTED"
}

# A pod is taken down with the present configuration, under whose name portmap finds none of the old one's rules.
# Those would go on sending a hostPort to an address that has gone.
drop_stale_host_ports() {
  network=$(grep -m1 -oE '"name": *"[^"]*"' "$(first_config)" | head -n 1 | cut -d'"' -f4)
  saved=$(iptables-save -t nat)
  chains=$(printf '%s\n' "$saved" | grep '^-A CNI-HOSTPORT-DNAT ' | grep -vF "name: \\\"$network\\\"" | sed 's/.* -j //' | sort -u)
  [ -z "$chains" ] || drop_rules "$(printf '%s\n' "$chains" | paste -sd'|')"
}
