#!/bin/sh
# Puts what `payload` prints at OFFSET of a file on its way to FILE. With DIGEST it is the last piece.
mkdir -p "${FILE%/*}"
umask 077
payload | dd of="$FILE.part" bs=1M seek="$OFFSET" oflag=seek_bytes status=none
if [ -n "$DIGEST" ]; then
  [ "$(sha256sum <"$FILE.part")" = "$DIGEST  -" ] || { echo "$FILE did not arrive as the plan has it" >&2 && exit 1; }
  ln -f "$FILE.part" "$FILE"
fi
