#!/bin/sh
if [ "$WHEN" = if-needed ] && ! needs_reboot; then echo "no reboot is needed" && exit; fi

# The delay lets the step report its end first. The file goes with the boot, and until then a new run waits.
reboot_soon() {
  sync
  systemd-run --quiet --on-active=2 --timer-property=AccuracySec=1 systemctl reboot
  echo "its reboot" >/run/kubelift/rebooting
}
