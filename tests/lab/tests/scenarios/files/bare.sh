#!/bin/sh
# What a reset has to leave as it found it. Removed packages leave their users, and a few links and empty folders.
set -eu
dpkg-query -W -f '${db:Status-Status} ${Package}\n' | grep -v '^not-installed'
find /etc /opt /srv /usr/bin /usr/local /var/lib/etcd /var/lib/kubelet /var/lib/containerd /var/lib/kubelift /var/lib/cni /var/cache/kubelift \
  -type f ! -name '*-' ! -name ld.so.cache 2>/dev/null | grep -vx '/etc/\(passwd\|group\|g\?shadow\)' | xargs sha256sum
grep -lsE '^(kube|etcd|contain|haproxy|pause)' /proc/[0-9]*/comm || true
