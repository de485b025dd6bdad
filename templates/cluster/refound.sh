#!/bin/sh
# Makes a cluster of one from this member's own database. While $WORK/replacing exists, only the copy of it is whole.
begin_refounding() {
  [ ! -e "$REFOUNDING" ] || return 0
  if is_up etcd >/dev/null 2>&1; then echo "etcd has its quorum again" && return 1; fi
  rm -rf "$WORK"
  mkdir -p "${REFOUNDING%/*}"
  : >"$REFOUNDING"
}

# complete_manifests SWAP-DIR: a restart that was cut off has taken some away.
complete_manifests() {
  for old in "$1"/old/*.yaml; do [ ! -s "$old" ] || [ -s "$LIVE/${old##*/}" ] || cp -p "$old" "$LIVE/"; done
}

copy_database() {
  chmod 700 "$WORK"
  rm -rf "$WORK/etcd"
  [ ! -e "$WORK/replacing" ] || return 0
  mkdir -p "$WORK/backup/etcd"
  cp "$ETCD_DIR/member/snap/db" "$WORK/backup/etcd/snapshot.db"
}

# replace_data ASIDE. After a power cut in here, a kubelet would start etcd with no data, as a new and empty cluster.
replace_data() {
  systemctl disable --quiet kubelet
  : >"$WORK/replacing"
  sync --file-system "$WORK" /etc/systemd/system
  set_aside "$1"
  put_etcd_data
  rm "$WORK/replacing"
  sync "$WORK"
}
