#!/bin/bash
# Run on the lab's network: makes the bridge, starts the two servers and waits until they answer.
set -euo pipefail
gateway=$1 mirror=$2

ip link set lo up
ip link add br0 address 02:00:00:00:00:01 type bridge
ip address add "$gateway/24" dev br0
ip link set br0 up
# There is no other interface to forward to: this only makes a try to get out fail at once.
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 0 >/proc/sys/net/ipv4/icmp_ratelimit

setsid --fork chroot "$mirror" /usr/bin/busybox httpd -f -vv -p "$gateway:8080" -h /www </dev/null >files.log 2>&1
setsid --fork chroot "$mirror" /usr/bin/docker-registry serve /registry.yaml </dev/null >registry.log 2>&1

for url in "$gateway:8080/debian/Release" "$gateway:5000/v2/"; do
  until curl -fs --noproxy '*' --max-time 5 -o /dev/null "http://$url"; do
    ((SECONDS < 30)) || { cat files.log registry.log >&2 && exit 1; }
    sleep 0.05
  done
done
