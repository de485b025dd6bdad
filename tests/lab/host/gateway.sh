#!/bin/bash
# Run on the lab's network: makes the bridge with the addresses after $1, starts the two servers of the root folder $1,
# and waits until they answer.
set -euo pipefail
mirror=$1
shift

ip link set lo up
ip link add br0 address 02:00:00:00:00:01 type bridge
ip link set br0 up
# There is no other interface to forward to: this only makes a try to get out fail at once.
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 0 >/proc/sys/net/ipv4/icmp_ratelimit

setsid --fork chroot "$mirror" /usr/bin/docker-registry serve /registry.yaml </dev/null >registry.log 2>&1
for address; do
  host=${address%/*}
  if [[ $host == *:* ]]; then
    ip address add "$address" dev br0 nodad
    echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
    echo 0 >/proc/sys/net/ipv6/icmp/ratelimit
    host=[$host]
  else
    ip address add "$address" dev br0
  fi
  setsid --fork chroot "$mirror" /usr/bin/busybox httpd -f -vv -p "$host:8080" -h /www </dev/null >>files.log 2>&1

  for url in "$host:8080/debian/Release" "$host:5000/v2/"; do
    until curl -gfs --noproxy '*' --max-time 5 -o /dev/null "http://$url"; do
      ((SECONDS < 30)) || { cat files.log registry.log >&2 && exit 1; }
      sleep 0.05
    done
  done
done
