#!/bin/bash
# Makes a virtual machine's two disks from root/ in the current folder. $1 is its addresses, as networkd takes them.
set -euo pipefail
umask 022

printf '[Match]\nName=eth0\n[Network]\nIPv6AcceptRA=no\n%s' "$1" >root/etc/systemd/network/eth0.network
printf '/dev/vda / ext4 defaults 0 1\n/dev/vdb none swap sw 0 0\n' >root/etc/fstab
rm root/usr/local/sbin/runc # its kernel is its own

truncate -s 12G root.img
mke2fs -q -t ext4 -d root root.img
(umask 077 && truncate -s 256M swap.img && mkswap -q swap.img)
