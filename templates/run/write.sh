#!/bin/sh
# Replaces FILE with what `payload` prints, in one move.
[ -d /run/kubelift ] || (umask 077 && mkdir -p /run/kubelift)
if [ -n "$MARKER" ]; then
  # What the service last loaded is kept until it has loaded the new.
  loaded=/var/lib/kubelift/loaded/${MARKER##*/}
  [ -e "$MARKER" ] || rm -rf "$loaded"
  if [ -e "$FILE" ] && [ ! -e "$loaded$FILE" ]; then
    (umask 077 && mkdir -p "$loaded${FILE%/*}")
    cp -p "$FILE" "$loaded$FILE"
  fi
  mkdir -p "${MARKER%/*}"
  : >>"$MARKER"
fi
claim "$FILE"
mkdir -p "${FILE%/*}"
new=$(mktemp "${FILE%/*}/.kubelift-XXXXXX")
trap 'rm -f "$new"' EXIT
payload >"$new"
chmod "$MODE" "$new"
sync "$new"
mv -f "$new" "$FILE"
if command -v restorecon >/dev/null; then restorecon "$FILE" || true; fi
