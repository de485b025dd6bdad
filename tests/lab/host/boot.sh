#!/bin/sh
# A host's first process: shields what belongs to the machine's kernel, then becomes systemd.
set -eu

# own PATH TEXT: covers a kernel file with one that only this host sees.
own() {
  file=/run/lab/$(echo "$1" | tr / _)
  echo "$2" >"$file"
  mount --bind "$file" "$1"
}

for path in /proc/sys/* /proc/sysrq-trigger; do
  [ "$path" = /proc/sys/net ] || [ ! -e "$path" ] || mount --bind -o ro "$path" "$path"
done

mkdir /run/lab
# The kubelet sets these six.
own /proc/sys/vm/overcommit_memory 0
own /proc/sys/vm/panic_on_oom 0
own /proc/sys/kernel/panic 0
own /proc/sys/kernel/panic_on_oops 0
own /proc/sys/kernel/keys/root_maxkeys 1000000
own /proc/sys/kernel/keys/root_maxbytes 25000000
# Cilium's agent sets these two through a hostPath. Only a reboot of the machine would undo the first.
own /proc/sys/kernel/unprivileged_bpf_disabled 0
own /proc/sys/kernel/timer_migration 1
own /proc/sys/kernel/random/boot_id "$(cat /proc/sys/kernel/random/uuid)"
[ ! -e /proc/swaps ] || own /proc/swaps "$(head -n 1 /proc/swaps)"
uuid=/sys/class/dmi/id/product_uuid
[ ! -e $uuid ] || own $uuid "$(sed -E 's/(.{8})(.{4})(.{4})(.{4})/\1-\2-\3-\4-/' /etc/machine-id)"

# Each mount of this kind is a new, empty file system.
mount -t bpf bpf /sys/fs/bpf

echo 0 >/proc/sys/net/ipv4/ip_forward # a new network namespace inherits the machine's value
ln -s /dev/null /dev/kmsg
mount --make-rshared /

[ -e /sys/fs/cgroup/cgroup.controllers ] ||
  set -- SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1 systemd.unified_cgroup_hierarchy=0
exec /sbin/init "$@"
