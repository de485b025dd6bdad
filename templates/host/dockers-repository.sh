#!/bin/sh
# The dnf family has no containerd of its own. Docker's repository is used only where no other has one.
with_dockers_repository() {
  use_proxy
  [ -n "$(dnf --quiet repoquery --whatprovides containerd.io)" ] || set -- "$@" --enablerepo kubelift-docker
  "$@"
}
