#!/bin/bash
# Makes a registry/ with the etcd of the debian cache entry $1, tagged with its version as kubeadm's images are.
set -euo pipefail
shopt -s inherit_errexit
tools=$1/tools
# shellcheck source=tests/lab/recipes/images.sh
. "$SOURCES/images.sh"

take layer /usr/bin/etcd{,ctl,utl}
ln -s usr/lib layer/lib
publish "etcd:$(chroot "$tools" etcd --version | sed -n 's/^etcd Version: //p')-0" '"Cmd":["etcd"]' "$(seal)"
