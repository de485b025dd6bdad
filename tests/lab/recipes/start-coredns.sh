#!/bin/sh
# CoreDNS 1.8 predates the cache plugin's `disable` lines in kubeadm's Corefile.
grep -v 'disable ' /etc/coredns/Corefile >/dev/shm/Corefile
exec /coredns -conf /dev/shm/Corefile
