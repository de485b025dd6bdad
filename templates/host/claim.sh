#!/bin/sh
# claim FILE, before it is written: the ledger says what `reset` removes, and what it puts back.
ledger=/var/lib/kubelift/ledger
claim() {
  case $1 in /run/* | /etc/kubelift/* | /var/lib/kubelift/* | /var/cache/kubelift/* | /var/lib/kubelet/*) return 0 ;; esac
  ! grep -qsxF -e "$1" $ledger/created $ledger/replaced || return 0
  mkdir -p $ledger
  if [ ! -e "$1" ] && [ ! -L "$1" ] || [ "$(head -c 22 "$1" | tr -d '\0')" = '# Written by kubelift.' ]; then
    absent=${1%/*}
    while [ ! -e "$absent/" ]; do
      printf '%s\n' "$absent" >>$ledger/folders
      absent=${absent%/*}
    done
    printf '%s\n' "$1" >>$ledger/created
  else
    (umask 077 && mkdir -p "$ledger/originals${1%/*}")
    cp -a "$1" "$ledger/originals$1"
    printf '%s\n' "$1" >>$ledger/replaced
  fi
}

# A program that was there before is only brought up to date, and stays the operator's.
claim_new() { [ -e "$1" ] || claim "$1"; }

# The cluster's pods will add to these directories.
note_network_files() {
  mkdir -p $ledger
  [ -e $ledger/network-before ] || find /etc/cni/net.d /opt/cni/bin -mindepth 1 -maxdepth 1 >$ledger/network-before 2>/dev/null || true
}
