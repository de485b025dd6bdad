#!/bin/sh
# Turns swap off, also for later boots: fstab, swap units and partitions that systemd finds by itself.
for unit in swap.target $(systemctl list-units --all --plain --no-legend --type swap | cut -d' ' -f1); do
  [ -e "/etc/systemd/system/$unit" ] || claim "/etc/systemd/system/$unit"
  systemctl mask -- "$unit" || true
done
[ ! -e /etc/fstab ] || sed -i -E 's/^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)/# kubelift: &/' /etc/fstab
