#!/bin/sh
# Reads a host, with no tool that a minimal installation lacks. Changes nothing.
set +e
exec 2>/dev/null

# Starting programs is most of a probe's cost, so none is started for a file that is absent.
on() { [ -e "$1" ] && file=$1 && shift && "$@" "$file"; }
any_exists() {
  for path; do if [ -e "$path" ] || [ -L "$path" ]; then return 0; fi; done
  return 1
}

# record_files NAME FILE [NAME FILE]...: one program for all of them. A file that is absent gives an empty record.
record_files() {
  awk 'BEGIN { for (i = 1; i < ARGC; i += 2) { printf "%c%s%c", 0, ARGV[i], 0; while ((getline line <ARGV[i + 1]) > 0) print line } }' "$@"
}

ends_of() {
  cat "$@" | openssl crl2pkcs7 -nocrl -certfile /dev/stdin | openssl pkcs7 -print_certs -text -noout |
    sed -n 's/^ *Not After *: /notAfter=/p'
}

# failure NAME: records the exit status of the command before it.
failure() { set -- "$1" $? && record "$1" && echo "$2"; }

# First, so that a step which ends during the probe is not missed.
record busy
for run in /run/kubelift/runs/*; do
  if [ ! -e "$run/lock" ] || flock -w 0.2 "$run/lock" true; then continue; fi
  for step in "$run"/*/; do [ -e "$step/status" ] || cat "$step/title"; done
done
on /run/kubelift/rebooting cat

# A node's own manifest outranks the inventory.
found=
[ ! -e /etc/kubernetes/manifests/etcd.yaml ] ||
  found=$(sed -n 's/^ *- --data-dir=//p' /etc/kubernetes/manifests/etcd.yaml | tail -n 1)
record etcd-dir && printf %s "$found"
ETCD_DIR=${found:-$ETCD_DIR}
[ -z "$found" ] || WANTS_EXTERNAL_ETCD=
[ -e "$PKI/ca.crt" ] || PKI=$CERTIFICATES_DIR
# A worker has no manifest.
found=$(on /var/lib/kubelet/config.yaml sed -n 's|^ *clientCAFile: *"\?\(/.*\)/ca.crt"\?$|\1|p')
[ -e "$PKI/ca.crt" ] || [ ! -e "$found/ca.crt" ] || PKI=$found
record pki-dir && [ -e "$PKI/ca.crt" ] && printf %s "$PKI"

record_files os /etc/os-release machine-id /etc/machine-id product-uuid /sys/class/dmi/id/product_uuid selinux /sys/fs/selinux/enforce \
  ipv6 /proc/net/if_inet6 routes /proc/net/route ipv6-routes /proc/net/ipv6_route rp-filter /proc/sys/net/ipv4/conf/default/rp_filter
found=$(uname -rm)
kernel=${found% *}
record arch && echo "${found##* }"
record kernel && echo "$kernel"
record systemd && on /run/systemd/system echo
record cpus && nproc
record memory && read -r line </proc/meminfo && echo "$line"
record swaps && tail -n +2 /proc/swaps
on /etc/fstab grep -qE '^\s*[^#[:space:]]+\s+\S+\s+swap(\s|$)' && echo 'in fstab'
record needs-reboot && needs_reboot && echo yes
record cgroup && stat -f -c %T /sys/fs/cgroup
record no-btf && [ ! -e /sys/kernel/btf/vmlinux ] && [ ! -e "/boot/vmlinux-$kernel" ] && echo yes
record ipv4 && grep -B1 'host LOCAL' /proc/net/fib_trie
# The kernel lists listening sockets first, and takes long over the connections of a busy host.
record listeners && awk 'FNR > 1 { if ($4 != "0A") nextfile; print }' /proc/net/tcp /proc/net/tcp6
record udp && grep -h ' 07 ' /proc/net/udp /proc/net/udp6
record free && df -Pk "$CONTAINERD_ROOT" /var/lib /usr/bin
dir=$ETCD_DIR
while [ ! -e "$dir" ]; do dir=$(dirname "$dir"); done
record etcd-free && df -Pk "$dir"
record disks && df -k --output=used,avail,file "$dir" /var/lib/kubelet "$CONTAINERD_ROOT"
record curl && command -v curl
record proxy
if [ -n "$PROXY_FOR_HTTP$PROXY_FOR_HTTPS" ] || grep -qiE '^ *(export )?https?_proxy=.' /etc/environment; then
  grep -qsi 'https\?_proxy=' /etc/systemd/system/containerd.service.d/* || echo yes
fi

record packages
if command -v dpkg-query >/dev/null; then
  dpkg-query -W -f '${db:Status-Status} ${Package} ${Package}=${Version} ${Provides}\n' | sed -n 's/^installed //p'
else
  rpm -qa --qf '%{NAME}-%{VERSION} %{NAME}-%{VERSION}-%{RELEASE}\n[%{PROVIDENAME}\n]' | grep -v '[(/]'
fi

# What is built into the kernel may have no entry of its own, so the feature counts too.
record modules
ls /sys/module
[ -d /proc/sys/net/bridge ] && echo br_netfilter
[ -e /proc/sys/net/netfilter/nf_conntrack_max ] && echo nf_conntrack
grep -qw overlay /proc/filesystems && echo overlay
on "/lib/modules/$kernel/modules.builtin" sed 's|.*/||; s|\.ko.*||'

for path in $SYSCTLS; do record "sysctl $path" && on "/proc/sys/$path" cat; done
# The links whose default route the kernel has learnt from a router's advertisement, now or at an earlier run.
{
  on /etc/sysctl.d/zz-kubelift.conf sed -n 's|^net/ipv6/conf/\(.*\)/accept_ra = 2$|\1|p'
  grep '^0\{32\} 00 ' /proc/net/ipv6_route | while read -r _ _ _ _ _ _ _ _ flags link; do
    [ $((0x$flags & 0x40000)) = 0 ] || echo "$link"
  done
} | sort -u | while read -r link; do
  path=net/ipv6/conf/$link/accept_ra
  [ -e "/proc/sys/$path" ] && record "sysctl $path" && cat "/proc/sys/$path"
done

# Its unit is active on Ubuntu even while it is off. Listing its rules starts Python, so only where there are any to know.
record ufw && command -v ufw >/dev/null && grep -i '^ENABLED=.\?yes' /etc/ufw/ufw.conf
record ufw-rules && [ -d /etc/ufw ] && grep -q '^### tuple' /etc/ufw/user.rules /etc/ufw/user6.rules && ufw show added

# systemd is slow to say that it has no such unit. One that runs on without its file still has its invocation.
has_unit() {
  any_exists /etc/systemd/*/"$1" /run/systemd/*/"$1" "/run/systemd/units/invocation:$1" \
    "/lib/systemd/system/$1" "/usr/lib/systemd/system/$1" "/usr/local/lib/systemd/system/$1"
}
set --
for unit in containerd kubelet haproxy keepalived firewalld chrony chronyd systemd-timesyncd NetworkManager; do
  has_unit $unit.service && set -- "$@" $unit.service
done
record units && [ $# -gt 0 ] && systemctl show -p Id,ActiveState,UnitFileState "$@"

# These end at once, so collecting their garbage would only cost time.
for program in 'kubeadm version -o short' 'kubelet --version' 'kubectl version --client' 'helm version --short'; do
  record "program ${program%% *}" && GOGC=off $program
done
# The one that its unit runs may not be the first on PATH.
found=
has_unit containerd.service && found=$(systemctl show --value -p ExecStart containerd.service | sed -n 's|^{ path=\([^ ]*/containerd\) .*|\1|p')
record 'program containerd'
GOGC=off "${found:-containerd}" --version || {
  # Even to read, apt would write its caches. Without lists of packages it offers nothing.
  record offered-containerd && any_exists /var/lib/apt/lists/*_Packages* &&
    apt-cache -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= policy containerd | grep Candidate
  # Only what dnf has read already, from the host's own repositories.
  [ ! -d /var/cache/dnf ] || dnf --cacheonly --quiet repoquery --latest-limit 1 --qf '%{version}' containerd.io
}
if [ -s /etc/containerd/config.toml ] && ! grep -q '^# Written by kubelift' /etc/containerd/config.toml; then
  record containerd-defaults && GOGC=off "${found:-containerd}" config default
fi
record kubelet-path && command -v kubelet

find -L /etc/hosts /etc/kubelift/* /etc/kubelift/*/* /var/lib/kubelift/*/* /etc/sysctl.d/*kubelift* \
  /etc/modules-load.d/kubelift* /etc/apt/sources.list.d/kubelift* /etc/yum.repos.d/kubelift* \
  /etc/containerd/config.toml /etc/containerd/certs.d/*/hosts.toml /etc/haproxy/haproxy.cfg /etc/keepalived/keepalived.conf \
  /etc/systemd/system/containerd.service.d/kubelift* /etc/systemd/system/kubelift-* /etc/firewalld/*/kubelift*.xml \
  /etc/systemd/system/kubelet.service /etc/systemd/system/kubelet.service.d/* /usr/lib/systemd/system/kubelet.service /usr/lib/systemd/system/kubelet.service.d/* \
  /etc/apt/apt.conf.d/*kubelift /etc/needrestart/conf.d/kubelift.conf \
  /etc/resolv.conf /etc/NetworkManager/conf.d/kubelift.conf /etc/chrony.conf /etc/chrony/chrony.conf /etc/systemd/timesyncd.conf.d/kubelift.conf \
  /etc/default/kubelet /etc/sysconfig/kubelet /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/config.yaml \
  /etc/kubernetes/kubelet.env /etc/kubernetes/kubelet-config.yaml \
  /etc/kubernetes/manifests/* /etc/kubernetes/patches/* /var/lib/kubelift/swap/old/* \
  -maxdepth 0 -type f -size -4097k -printf '\0file %m %p\0' -exec sed 's/\x00//g' {} ';'
record present && [ -n "$PATHS" ] && printf '%s\n' "$PATHS" | while read -r path; do [ -e "$path" ] && printf '%s\n' "$path"; done
[ -z "$STAMPED" ] || printf '%s\n' "$STAMPED" | while IFS= read -r path; do
  [ -n "$path" ] && record "stamp $path" && [ -f "$path" ] && stat -Lc %a "$path" && sha256sum <"$path"
done

record serving-certificate && on /var/lib/kubelet/pki/kubelet-server-current.pem echo
record ca && sha256sum <"$PKI/ca.crt"
record ca-certificates && on "$PKI/ca.crt" cat
record ca-chain && on "$PKI/ca-chain.pem" cat
record token-keys && on "$PKI/sa.pub" cat
record kubelet-certificate && on /var/lib/kubelet/pki/kubelet-client-current.pem openssl x509 -noout -enddate -subject -in
record kubelet-conf && on /etc/kubernetes/kubelet.conf echo
# No key leaves the host.
for name in $KUBECONFIGS; do
  record "kubeconfig $name" && on "/etc/kubernetes/$name.conf" sed 's/\(client-key-data: \)..*/\1hidden/'
done
record unusable-keys
for name in $KEYS; do
  line=
  [ ! -e "$PKI/$name" ] || read -r line <"$PKI/$name"
  case $line in -----BEGIN*) ;; *) echo "$name" ;; esac
done
record staged && on /var/cache/kubelift ls
record cni-configs && on /etc/cni/net.d ls
record cni-plugins && on /opt/cni/bin ls
# The data of an external member that shares this host is not the node's.
record external-etcd && printf %s "$EXTERNAL_ETCD"
record etcd-entries && [ -z "$EXTERNAL_ETCD$WANTS_EXTERNAL_ETCD" ] && on "$ETCD_DIR" ls -A
if [ -n "$EXTERNAL_ETCD" ]; then
  record etcd-asked && echo yes
  { record etcd-health && etcd_health && record etcd-status && ask_etcd /v3/maintenance/status '{}'; } || failure etcd-failure
elif [ -e /etc/kubernetes/manifests/etcd.yaml ]; then
  record etcd-asked && echo yes
  # Without a quorum a member that has just started serves nothing but its metrics.
  record etcd-health
  etcd_health || {
    failure etcd-failure
    record etcd-metrics
    url=$(sed -n 's/^ *- --listen-metrics-urls=\([^,]*\).*/\1/p' /etc/kubernetes/manifests/etcd.yaml | tail -n 1)
    ask_etcd /metrics '' "$url" 3 | grep -E '^etcd_(server_has_leader|debugging_mvcc_current_revision) '
    record etcd-peers && ask_etcd /v3/cluster/member/list '{}' '' 3
  }
  record etcd-status && ask_etcd /v3/maintenance/status '{}'
fi
if [ -e /etc/kubernetes/admin.conf ]; then
  { record api-ready && api /readyz 3 && record api-version && api /version 3; } || failure api-failure
  record api-names && openssl x509 -noout -ext subjectAltName -in "$PKI/apiserver.crt"
  record expiry && ends_of "$PKI"/*.crt "$PKI"/etcd/*.crt
  # Those that kubeadm can renew.
  record renewable-expiry && [ -e "$PKI/ca.key" ] &&
    ends_of "$PKI/apiserver.crt" "$PKI/apiserver-kubelet-client.crt" "$PKI/front-proxy-client.crt" "$PKI/etcd/server.crt" "$PKI/etcd/peer.crt"
  record scheduled-backups && echo /var/lib/kubelift/backups/scheduled/*.gz
fi

record clock && date +%s
