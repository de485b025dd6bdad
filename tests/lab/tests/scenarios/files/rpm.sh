#!/bin/bash
# Makes this Debian host one of the dnf family, with real dnf and rpm and a repository in /srv/rpm. containerd.io holds
# Debian's containerd and runc. The other packages are empty, and their programs come from apt.
set -euo pipefail
echo 'deb [trusted=yes] http://192.0.2.1:8080/debian ./' >/etc/apt/sources.list.d/lab.list
apt-get -qq update
apt-get -qq install --no-install-recommends dnf rpm createrepo-c conntrack iptables iproute2 kmod curl openssl haproxy libseccomp2 >/dev/null
mkdir -p /srv/rpm /srv/files /etc/yum.repos.d /etc/dnf/vars
cd /srv
apt-get -qq download containerd runc
for deb in *.deb; do dpkg-deb -x "$deb" files; done

# build NAME [LINE] [FILES]
build() {
  {
    printf 'Name: %s\nVersion: 1\nRelease: 1\nSummary: lab\nLicense: none\nAutoReqProv: no\n%s\n%%description\nlab\n' "$1" "${2:-}"
    [ -z "${3:-}" ] || printf '%%install\ncp -a %s/. %%{buildroot}\n' "$3"
    echo %files
    [ -z "${3:-}" ] || find "$3" ! -type d -printf '"/%P"\n'
  } >spec
  rpmbuild --quiet -bb -D '_rpmdir /srv/rpm' -D '__spec_install_post %{nil}' -D '_binary_payload w1.gzdio' -D '_build_id_links none' spec
}
build containerd.io 'Requires: a-dependency' /srv/files
for name in a-dependency unwanted tar conntrack-tools iptables-nft iproute kmod curl ca-certificates openssl haproxy; do build $name; done
createrepo_c --quiet rpm
rpm --install rpm/*/unwanted-* rpm/*/tar-*

echo 9 >/etc/dnf/vars/releasever
rm /etc/os-release /usr/bin/dpkg-query /usr/bin/apt-get
printf 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9"\n' >/etc/os-release
