#!/bin/sh
# Replaces FILE with what `payload` prints, in one move.
[ -d /run/kubelift ] || (umask 077 && mkdir -p /run/kubelift)
if [ -n "$MARKER" ]; then
  mkdir -p "${MARKER%/*}"
  : >>"$MARKER"
fi
mkdir -p "${FILE%/*}"
new=$(mktemp "${FILE%/*}/.kubelift-XXXXXX")
trap 'rm -f "$new"' EXIT
payload >"$new"
chmod "$MODE" "$new"
sync "$new"
mv -f "$new" "$FILE"
if command -v restorecon >/dev/null; then restorecon "$FILE" || true; fi
