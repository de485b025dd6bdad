#!/bin/sh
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
