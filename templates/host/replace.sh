#!/bin/sh
# replace PROGRAM STAGED. A link spares the disk a copy, where both are on one file system.
replace() {
  [ "$(stat -c %d:%i "$1")" != "$(stat -c %d:%i "$2")" ] || return 0
  ln -f "$2" "$1.new" 2>/dev/null || install -m 755 "$2" "$1.new" || return 1
  sync "$1.new" && mv -f "$1.new" "$1" || return 1
  if command -v restorecon >/dev/null; then restorecon "$1" || true; fi
}
