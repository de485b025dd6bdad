#!/bin/sh
# Debian writes reboot-required only where unattended-upgrades is installed, so a kernel that came after the boot counts too.
needs_reboot() {
  booted=$(TZ=UTC systemctl show --value -p UserspaceTimestamp)
  [ -e /run/reboot-required ] || [ -n "$(find /boot -maxdepth 1 -name 'vmlinuz-*' -newerct "$booted" 2>/dev/null)" ] ||
    { command -v needs-restarting >/dev/null && needs-restarting -r 2>/dev/null | grep -q 'Reboot is required'; }
}
