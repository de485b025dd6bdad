#!/bin/sh
# Debian writes reboot-required only where unattended-upgrades is installed, so a kernel that came after the boot counts too.
has_new_kernel() {
  set -- /boot/vmlinuz-*
  [ -e "$1" ] && [ -n "$(find "$@" -newerct "$(TZ=UTC systemctl show --value -p UserspaceTimestamp)" 2>/dev/null)" ]
}

needs_reboot() {
  [ -e /run/reboot-required ] || has_new_kernel ||
    { command -v needs-restarting >/dev/null && needs-restarting -r 2>/dev/null | grep -q 'Reboot is required'; }
}
