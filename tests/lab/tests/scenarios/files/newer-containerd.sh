#!/bin/sh
# Offers apt a containerd that is too new for any Kubernetes of the lab, and prints apt's choice.
set -eu
mkdir -p /srv/newer/package/DEBIAN
cd /srv/newer
printf 'Package: containerd\nVersion: 2.9.0-1\nArchitecture: all\nMaintainer: lab\nDescription: empty\n' >package/DEBIAN/control
dpkg-deb --build package containerd.deb >/dev/null
{
  cat package/DEBIAN/control
  printf 'Filename: containerd.deb\nSize: %s\nSHA256: %s\n' "$(stat -c %s containerd.deb)" "$(sha256sum <containerd.deb | cut -c-64)"
} >Packages
echo 'deb [trusted=yes] file:/srv/newer ./' >/etc/apt/sources.list.d/newer.list
apt-get -qq update
apt-cache policy containerd | grep Candidate
