#!/bin/bash
# Run on the lab's network, in a virtual machine's folder: boots it on a tap of the bridge.
set -euo pipefail
name=$1 mac=$2 arguments=$3

ip tuntap add "$name" mode tap
ip link set "$name" master br0 up
# The machine need not sync: a write that reached QEMU outlives a cut of the virtual power.
disk=format=raw,if=virtio,cache=unsafe
qemu-system-x86_64 -daemonize -pidfile pid -display none -nodefaults -serial file:console.log \
  -machine q35 -accel tcg -cpu qemu64,+rdrand -smp 1 -m 2G -uuid "$(sed -E 's/(.{8})(.{4})(.{4})(.{4})/\1-\2-\3-\4-/' root/etc/machine-id)" \
  -kernel root/boot/vmlinuz-* -initrd root/boot/initrd.img-* \
  -append "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off $arguments" \
  -drive "file=root.img,$disk" -drive "file=swap.img,$disk" -device virtio-rng-pci \
  -netdev "tap,id=lab,ifname=$name,script=no,downscript=no" -device "virtio-net-pci,netdev=lab,mac=$mac,romfile=" \
  </dev/null >qemu.log 2>&1 || { cat qemu.log >&2 && exit 1; }
