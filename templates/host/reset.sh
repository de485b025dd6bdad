#!/bin/sh
# Takes from this host what kubelift, kubeadm and the cluster's pods put there.
ledger=/var/lib/kubelift/ledger

stop_for_good() { ! systemctl cat "$1" >/dev/null 2>&1 || systemctl disable --quiet --now "$1"; }

# kubeadm empties the directories of manifests and of certificates, whoever's files they hold. So it is shown neither.
remove_pods() {
  manifests=/etc/kubernetes/manifests
  [ -e $manifests.kept ] || [ ! -e $manifests ] || mv $manifests $manifests.kept
  "$@"
  # kubeadm only warns of what it could not do, and leaves this directory alone while a volume is mounted in it.
  [ -z "$(ls -A /var/lib/kubelet 2>/dev/null)" ] || { echo "/var/lib/kubelet could not be emptied" && return 1; }
  if [ -e $manifests.kept ]; then
    rm -rf $manifests
    mv $manifests.kept $manifests
  fi
}

# Without a record of what was there before the cluster, only the files of the known pod networks go.
remove_network_files() {
  [ -e $ledger/network-before ] || return 0
  find /etc/cni/net.d /opt/cni/bin -mindepth 1 -maxdepth 1 2>/dev/null | grep -vxFf $ledger/network-before | xargs -rd '\n' rm -rf
  rm -rf /var/lib/cni/networks /var/lib/cni/results
}

remove_routes() { for range; do ip route flush root "$range" || true; done; }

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
