#!/bin/sh
# Takes from this host what kubelift, kubeadm and the cluster's pods put there.
ledger=/var/lib/kubelift/ledger

stop_for_good() { ! systemctl cat "$1" >/dev/null 2>&1 || systemctl disable --quiet --now "$1"; }

# Without a record of what was there before the cluster, only the files of the known pod networks go.
remove_network_files() {
  [ -e $ledger/network-before ] || return 0
  find /etc/cni/net.d /opt/cni/bin -mindepth 1 -maxdepth 1 2>/dev/null | grep -vxFf $ledger/network-before | xargs -rd '\n' rm -rf
  rm -rf /var/lib/cni/networks /var/lib/cni/results
}

put_originals_back() {
  for file; do
    [ -e "$ledger/originals$file" ] || [ -L "$ledger/originals$file" ] || continue
    cp -a "$ledger/originals$file" "$file.original" && mv -f "$file.original" "$file" && rm "$ledger/originals$file"
  done
}

# Directories that hold something else by now stay.
remove_empty() { for dir; do rmdir "$dir" 2>/dev/null || true; done; }

unmark_hosts() {
  grep -q '^# END kubelift' /etc/hosts || return 0
  rest=$(sed '/^# BEGIN kubelift/,/^# END kubelift/d' /etc/hosts)
  printf '%s\n' "$rest" >/etc/hosts
}

unmark_fstab() { ! grep -qs '^# kubelift: ' /etc/fstab || sed -i 's/^# kubelift: //' /etc/fstab; }

# remove_images DIR, of a containerd that went with our packages. It may be a disk that holds other things too.
remove_images() { command -v containerd >/dev/null || rm -rf --one-file-system "$1"/io.containerd.* "$1/tmpmounts"; }
