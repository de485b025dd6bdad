#!/bin/sh
# Readies $WORK/new for the swap. $WORK/old is what ran before it, and outlives a swap that was cut off.
tag_of() { sed -n 's/^ *image: [^@]*:\([^:@/]*\).*/\1/p' "$1"; }
is_older() { [ "$1" != "$2" ] && [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$1" ]; }

if [ ! -e "$MARKER" ]; then
  rm -rf "$WORK"
  (umask 077 && mkdir -p "$WORK/old")
  for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    cp -p "/etc/kubernetes/manifests/$component.yaml" "$WORK/old/"
  done
fi

# As in kubeadm's own upgrade, etcd never moves to an older version.
keep_newer_etcd() {
  if is_older "$(tag_of "$WORK/new/manifests/etcd.yaml")" "$(tag_of "$WORK/old/etcd.yaml")"; then
    cp -p "$WORK/old/etcd.yaml" "$WORK/new/manifests/"
  fi
}

same_manifests() {
  rm -rf "$WORK/new"
  (umask 077 && mkdir -p "$WORK/new/manifests")
  cp -p "$WORK"/old/*.yaml "$WORK/new/manifests/"
}

# take COMPONENT...: theirs are the ones that `generate` has made. etcd keeps an image that is newer.
take() {
  for component; do cp "$(generated "$component.yaml")" "$WORK/new/manifests/"; done
  if is_older "$(tag_of "$WORK/new/manifests/etcd.yaml")" "$(tag_of "$WORK/old/etcd.yaml")"; then
    sed -i "s|^\( *image: [^@]*:\)[^:@/]*\$|\1$(tag_of "$WORK/old/etcd.yaml")|" "$WORK/new/manifests/etcd.yaml"
  fi
}

# raise_etcd TAG: the same manifests, with etcd at TAG or later.
raise_etcd() {
  same_manifests
  sed -i "s|^\( *image: [^@]*:\)[^:@/]*\$|\1$1|" "$WORK/new/manifests/etcd.yaml"
  keep_newer_etcd
}
