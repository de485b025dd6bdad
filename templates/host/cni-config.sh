#!/bin/sh
# containerd gives new pods the network of the first file here. WANTED is Cilium's.
cd /etc/cni/net.d || exit

is_first() {
  first=$(printf '%s\n' * | LC_ALL=C sort | grep -m1 -E '\.(conf|conflist|json)$') || true
  [ "$first" = "$WANTED" ] || { echo "the first configuration is ${first:-missing}"; return 1; }
}

restore_others() {
  for hidden in *.cilium_bak; do [ ! -e "$hidden" ] || mv -f "$hidden" "${hidden%.cilium_bak}"; done
  rm -f "$WANTED"
}
