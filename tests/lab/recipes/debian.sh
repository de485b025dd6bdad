#!/bin/bash
# Of the Debian suite $1, makes rootfs/ (a bare host), served/ (a flat repository for hosts) and tools/ (what images are
# cut from). With `vm` as $2, the host also has a kernel.
set -euo pipefail
suite=$1 kind=${2:-container}

export FOR_HOSTS="containerd runc iptables nftables conntrack ethtool socat iproute2 kmod procps curl
  ca-certificates openssl haproxy keepalived chrony tcsh dnf rpm createrepo-c ufw firewalld"
export FOR_TOOLS="busybox-static containernetworking-plugins docker-registry etcd-client etcd-server jq netbase"

options=() mirrors=()
[ "$suite" != bookworm ] || FOR_TOOLS=
if [ "$suite" = forky ]; then
  FOR_TOOLS="etcd-client etcd-server"
  # Its own systemd no longer boots on cgroup v1.
  printf 'Package: src:systemd\nPin: release n=trixie\nPin-Priority: 990\n' >pin
  options=('--include=sudo-rs,rust-coreutils' '--setup-hook=upload pin /etc/apt/preferences.d/lab')
  # A testing suite's index expires within a week, which a mirror's snapshot outlasts. Its signature is still checked.
  options+=('--aptopt=Acquire::Check-Valid-Until "false"')
  mirrors=("deb http://deb.debian.org/debian "{forky,trixie}" main")
fi
if [ "$kind" = vm ]; then
  FOR_HOSTS+=" selinux-policy-default policycoreutils" FOR_TOOLS=
  options+=('--include=linux-image-cloud-amd64,apparmor,udev,kmod')
fi

mkdir apt extra
# shellcheck disable=SC2016 # mmdebstrap's shell expands the hooks
mmdebstrap --quiet --mode=root --variant=minbase --include=systemd,systemd-sysv,dbus,openssh-server,sudo \
  "${options[@]}" --dpkgopt='path-exclude=/usr/share/man/*' \
  --customize-hook='chroot "$1" apt-get -qq clean' \
  --customize-hook='chroot "$1" apt-get -qq update' \
  --customize-hook='chroot "$1" apt-get -qq install --download-only --no-install-recommends $FOR_HOSTS' \
  --customize-hook='mv "$1"/var/cache/apt/archives/*.deb apt/' \
  --customize-hook='chroot "$1" apt-get -qq install --download-only --no-install-recommends $FOR_TOOLS' \
  --customize-hook='[ -z "$FOR_TOOLS" ] || mv "$1"/var/cache/apt/archives/*.deb extra/' \
  "$suite" rootfs "${mirrors[@]}" </dev/null

if [ -n "$FOR_TOOLS" ]; then
  cp -a rootfs tools
  for deb in apt/*.deb extra/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C tools
  done
fi
rm -r extra

(
  cd apt
  for deb in *.deb; do
    name=${deb//%3a/-} # an epoch's escaped colon would be escaped twice in a URL
    [ "$name" = "$deb" ] || mv "$deb" "$name"
    dpkg-deb --field "$name"
    printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$name" "$(stat -c %s "$name")" "$(sha256sum <"$name" | cut -c-64)"
  done >Packages
  printf 'Date: %s\nSHA256:\n %s %s Packages\n' \
    "$(date -Ru)" "$(sha256sum <Packages | cut -c-64)" "$(stat -c %s Packages)" >Release
)
mkdir -p served/www
mv apt "served/www/debian$([ "$kind" = container ] || echo "-$kind")"

# As on Ubuntu 26.04, these take the place of the originals.
if [ "$suite" = forky ]; then
  for path in rootfs/usr/lib/cargo/bin/{sudo,coreutils/*}; do
    [ ! -e "rootfs/usr/bin/${path##*/}" ] || ln -sf "${path#rootfs}" "rootfs/usr/bin/${path##*/}"
  done
  chroot rootfs sh -c 'sudo --version | grep sudo-rs && ls --version | grep uutils' >/dev/null
fi

chroot rootfs useradd --create-home --shell /bin/bash --password '*' lab
echo 'lab ALL=(ALL) NOPASSWD: ALL' | install -m 440 /dev/stdin rootfs/etc/sudoers.d/lab
rm -f rootfs/etc/ssh/ssh_host_* rootfs/usr/sbin/policy-rc.d rootfs/var/lib/dbus/machine-id \
  rootfs/etc/apt/sources.list.d/* rootfs/etc/resolv.conf
: >rootfs/etc/apt/sources.list

mask() { for unit; do ln -sf /dev/null "rootfs/etc/systemd/system/$unit"; done; }
# These want a console, or change the disk at a random time.
mask getty.target console-getty.service {apt-daily,apt-daily-upgrade,dpkg-db-backup,fstrim,systemd-tmpfiles-clean}.timer
if [ "$kind" = vm ]; then
  chroot rootfs systemctl --quiet enable systemd-networkd.service
else
  # These would reach the shared kernel.
  mask systemd-binfmt.service proc-sys-fs-binfmt_misc.{automount,mount} systemd-journald-audit.socket \
    sys-kernel-{config,debug,tracing}.mount systemd-pstore.service
  printf '[Journal]\nReadKMsg=no\nAudit=\n' | install -D -m 644 /dev/stdin rootfs/etc/systemd/journald.conf.d/lab.conf
fi
