#!/bin/sh
# From here until kubeadm has succeeded, MARKER says that whatever lies on this host is ours and unfinished.
# So it is never set over anything that was there before.
for path in "$PKI/ca.crt" /etc/kubernetes/kubelet.conf ${ETCD_DIR:+"$ETCD_DIR/member"}; do
  if [ -e "$path" ]; then
    echo "$path has appeared since the plan was made" >&2
    exit 1
  fi
done
note_network_files
mkdir -p "${MARKER%/*}" "$PATCHES" /etc/kubernetes/manifests
: >"$MARKER"
sync "$MARKER" "${MARKER%/*}"
