#!/bin/sh
# Written by kubelift. Puts /etc/kubelift/hosts at the top of /etc/hosts, which cloud-init may rewrite at boot.
set -eu
new=$(mktemp /etc/.hosts-XXXXXX)
trap 'rm -f "$new"' EXIT
cp -p /etc/hosts "$new"
{
  cat /etc/kubelift/hosts
  if grep -q '^# END kubelift' /etc/hosts; then sed '/^# BEGIN kubelift/,/^# END kubelift/d' /etc/hosts; else cat /etc/hosts; fi
} >"$new"
[ "$(cat "$new")" != "$(cat /etc/hosts)" ] || exit 0
# A mounted file cannot be replaced, only rewritten.
mv -f "$new" /etc/hosts 2>/dev/null || cat "$new" >/etc/hosts
if command -v restorecon >/dev/null; then restorecon /etc/hosts || true; fi
