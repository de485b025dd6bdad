#!/bin/sh
# Clears what one program left on this host. The rules of all others stay in place throughout.

# drop_rules CHAINS [COMMENT]: the chains that match, the jumps to them, and the rules whose comment starts so.
drop_rules() {
  for tool in iptables iptables-legacy ip6tables ip6tables-legacy; do
    saved=$("$tool-save" 2>/dev/null) || continue
    changes=$(printf '%s\n' "$saved" | awk -v ours="^($1)" -v jump="-[jg] ($1)" -v comment="${2:+--comment \"?$2}" '
      /^\*/ { table = $0; flushes = deletions = removals = "" }
      /^:/ && substr($1, 2) ~ ours { flushes = flushes $1 " - [0:0]\n"; removals = removals "-X " substr($1, 2) "\n" }
      /^-A / && $2 !~ ours && ($0 ~ jump || comment != "" && $0 ~ comment) { deletions = deletions "-D" substr($0, 3) "\n" }
      /^COMMIT/ && flushes deletions != "" { printf "%s\n%s%s%sCOMMIT\n", table, flushes, deletions, removals }')
    [ -z "$changes" ] || printf '%s\n' "$changes" | "$tool-restore" --wait --noflush
  done
}

links() { ip -o link show | sed 's/^[0-9]*: \([^:@]*\).*/\1/'; }

drop_links() {
  for link in $(links | grep -xE "$1"); do
    [ ! -e "/sys/class/net/$link" ] || ip link delete "$link"
  done
}

# Without these two tools, what they would remove stays until a reboot.
drop_sets() { ipset list -name 2>/dev/null | grep -E "^($1)" | xargs -rn1 ipset destroy; }
drop_tables() { nft list tables 2>/dev/null | grep -E " ($1)\$" | sed 's/^/delete /' | xargs -rL1 nft; }

drop_config() { rm -f /etc/cni/net.d/*"$1"*.conf /etc/cni/net.d/*"$1"*.conflist /etc/cni/net.d/*"$1"*.cilium_bak; }

# clear_calico RANGE: a BIRD of the host's own may have routes too, but not into the pods' range.
clear_calico() {
  drop_rules cali- cali:
  drop_sets cali
  drop_tables calico
  for protocol in 12 80; do ip route flush root "$1" proto $protocol; done
  drop_links 'cali[0-9a-f]{11}|vxlan(-v6)?\.calico|wireguard\.cali|wg-v6\.cali'
  # The kernel keeps this link for as long as its module is loaded.
  [ ! -e /sys/class/net/tunl0 ] || ip address flush dev tunl0 to "$1"
  drop_config calico
  rm -f /etc/cni/net.d/calico-kubeconfig /opt/cni/bin/calico /opt/cni/bin/calico-ipam
  ! mountpoint -q /run/calico/cgroup || umount /run/calico/cgroup
  rm -rf --one-file-system /var/lib/calico /run/calico /var/log/calico /sys/fs/bpf/calico
}

clear_flannel() {
  drop_rules FLANNEL- '(flanneld|kubelift-migration)'
  drop_tables 'flannel-ipv[46]'
  drop_links 'flannel(-v6)?\.[0-9]+|flannel-wg(-v6)?|cni0'
  drop_config flannel
  rm -rf /opt/cni/bin/flannel /run/flannel /var/lib/cni/flannel /var/lib/cni/networks/cbr0
}

# Before Linux 6.6 its programs are tc filters, which outlive their pins.
detach_cilium() {
  command -v tc >/dev/null || return
  for link in $(links); do
    for side in ingress egress; do
      tc filter show dev "$link" $side 2>/dev/null |
        sed -n 's/.*\(protocol [^ ]* pref [0-9]*\) bpf .*\(handle [^ ]*\) .*cil_.*/\1 \2 bpf/p' |
        xargs -rL1 tc filter delete dev "$link" $side || return
    done
    mode=$(ip -d -o link show dev "$link" 2>/dev/null | sed -n 's/.* \(xdp\(generic\)\?\) .*name cil_xdp_entry.*/\1/p')
    [ -z "$mode" ] || ip link set dev "$link" "$mode" off || return
  done
}

# For its proxies and IPsec it adds rules, and moves the kernel's own first rule behind them.
drop_cilium_routing() {
  for family in -4 -6; do
    rules=$(ip $family -d rule show 2>/dev/null) || continue
    printf '%s\n' "$rules" | sed -nE 's|^([0-9]+):.*from all (fwmark 0x[0-9a-f]+/0x[0-9a-f]+ lookup 200[45]?) proto kernel.*|pref \1 \2|p' |
      xargs -rL1 ip $family rule delete
    for table in 2004 2005; do ip $family route flush table $table proto kernel 2>/dev/null || true; done
    if printf '%s\n' "$rules" | grep -q '^100:.from all lookup local proto kernel'; then
      printf '%s\n' "$rules" | grep -q '^0:.from all lookup local' || ip $family rule add pref 0 lookup local proto kernel
      ip $family rule delete pref 100 lookup local
    fi
  done
}

clear_cilium() {
  drop_rules '(OLD_)?CILIUM_' '(cilium|kubelift-migration)'
  drop_sets cilium_
  drop_links 'cilium_(host|net|vxlan|geneve|wg0)|lxc_health|lxc[0-9a-f]{12}'
  drop_cilium_routing
  [ ! -d /sys/fs/bpf/cilium ] || find /sys/fs/bpf/cilium -name links -prune -exec rm -rf {} +
  # Without its maps, a program that is still attached drops every packet, those of SSH too.
  if detach_cilium; then
    rm -rf --one-file-system /sys/fs/bpf/cilium /sys/fs/bpf/tc/globals/cilium_*
  else
    echo "Cilium's programs could not be detached with tc, so they and their maps stay until a reboot" >&2
  fi
  ! mountpoint -q /run/cilium/cgroupv2 || umount /run/cilium/cgroupv2
  [ ! -d /run/cilium ] || find /run/cilium -mindepth 1 -maxdepth 1 ! -name tetragon -exec rm -rf --one-file-system {} +
  rmdir /run/cilium 2>/dev/null || true
  drop_config cilium
  rm -f /etc/sysctl.d/99-zzz-override_cilium.conf /opt/cni/bin/cilium-cni
}

# KUBE-FIREWALL, KUBE-KUBELET-CANARY and KUBE-IPTABLES-HINT are the kubelet's.
clear_kube_proxy() {
  drop_rules 'KUBE-(SERVICES|EXT|NODE|FORWARD|PROXY-|POSTROUTING|MARK-MASQ|SVC-|SVL-|SEP-|FW-|LOAD-BALANCER|IPVS-|SOURCE-RANGES)'
  drop_sets KUBE-
  drop_tables kube-proxy
  drop_links kube-ipvs0
}
