#!/bin/bash
# Makes a host's disk in the current folder.
set -euo pipefail
name=$1 address=$2 gateway=$3 image=$4 public_key=$5
umask 022

# overlayfs cannot stack on overlayfs, so containerd's and the kubelet's folders come from the real disk.
mkdir upper work root containerd kubelet
mount -t overlay overlay -o "lowerdir=$image,upperdir=$PWD/upper,workdir=$PWD/work" root
mkdir root/var/lib/{containerd,kubelet}

echo "$name" >root/etc/hostname
printf '127.0.0.1 localhost\n%s %s\n' "$address" "$name" >root/etc/hosts
echo "nameserver $gateway" >root/etc/resolv.conf
tr -d - </proc/sys/kernel/random/uuid >root/etc/machine-id
ssh-keygen -q -t ed25519 -N '' -C '' -f root/etc/ssh/ssh_host_ed25519_key

printf %s "$RUNC" | install -m 755 /dev/stdin root/usr/local/sbin/runc

for home in root/root root/home/lab; do
  install -D -m 600 "$public_key" "$home/.ssh/authorized_keys"
  chown -R --reference="$home" "$home/.ssh"
done
