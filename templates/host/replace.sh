#!/bin/sh
# replace PROGRAM STAGED
replace() {
  install -m 755 "$2" "$1.new"
  sync "$1.new"
  mv -f "$1.new" "$1"
  if command -v restorecon >/dev/null; then restorecon "$1" || true; fi
}

# set_pause_image IMAGE, in the containerd configuration that kubelift wrote.
set_pause_image() {
  if ! grep -qF "\"$1\"" /etc/containerd/config.toml; then
    : >"$MARKER"
    sed -i -E "s#^(sandbox|sandbox_image) = .*#\1 = \"$1\"#" /etc/containerd/config.toml
  fi
  [ ! -e "$MARKER" ] || systemctl restart containerd
  rm -f "$MARKER"
}

mkdir -p "${MARKER%/*}" /etc/kubernetes/patches
