#!/bin/sh
# Installs and removes packages. Both managers wait for whoever holds their lock.
apt_install() {
  noted=yes
  apt_change install --no-remove "$@"
  noted=
}
# A time daemon takes the place of any other.
apt_replace() { apt_change install "$@"; }
apt_upgrade() { apt_change install --no-remove --only-upgrade "$@"; }

installed() {
  if command -v dpkg-query >/dev/null; then
    dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n '/^not-installed\|^config-files/!s/.* //p'
  else
    rpm -qa --qf '%{NAME}\n'
  fi | sort -u
}

note_added() { mkdir -p /var/lib/kubelift/ledger && cat >>/var/lib/kubelift/ledger/packages; }

# A removal takes along whatever depends on it, which must be none of KEEP.
apt_remove() {
  for name in $(apt-get --simulate remove "$@" | sed -n 's/^Remv \([^ :]*\).*/\1/p'); do
    case ,$KEEP, in *,"$name",*) echo "removing $* would also remove $name" && return 1 ;; esac
  done
  apt_change remove "$@"
}

apt_change() {
  use_proxy
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
  set -- --yes --no-install-recommends -o Dpkg::Options::=--force-confold -o Dpkg::Use-Pty=0 "$@"
  # Finishes what a power cut interrupted.
  [ -z "$(ls -A /var/lib/dpkg/updates)" ] || unlocked dpkg --configure --pending --force-confold
  unlocked apt_get update
  # Beforehand, so that a power cut loses none, and from apt's own answer, so that none is somebody else's.
  [ -z "${noted:-}" ] || apt_get --simulate "$@" 2>/dev/null | sed -n 's/^Inst \([^ :]*\)[^ ]* (.*/\1/p' | note_added
  unlocked apt_get "$@"
}

apt_get() {
  apt-get -q -o Acquire::Retries=3 -o Acquire::Languages=none \
    ${ONLY:+-o "Dir::Etc::SourceList=$ONLY" -o Dir::Etc::SourceParts=/dev/null -o APT::Get::List-Cleanup=0} "$@"
}

# apt's own lock timeout does not cover `update`. Its message names the holder.
unlocked() {
  end=$(($(date +%s) + 1200)) holder=
  until said=$("$@" 2>&1); do
    last=$holder
    if ! holder=$(printf '%s\n' "$said" | grep -m1 -E 'Could not get lock|locked by another') || [ "$(date +%s)" -ge "$end" ]; then
      printf '%s\n' "$said"
      return 1
    fi
    [ "$holder" = "$last" ] || echo "waiting for the package manager. ${holder#E: }"
    sleep 2
  done
  printf '%s\n' "$said"
}

# Of the packages that are new, only those of the last transaction are ours.
dnf_install() {
  before=$(installed)
  dnf_change install "$@"
  ours=$(rpm -qa --qf '%{INSTALLTID}\n' | sort -n | tail -n 1)
  rpm -qa --qf '%{INSTALLTID} %{NAME}\n' | sed -n "s/^$ours //p" | grep -vxF "$before" | note_added
}
dnf_replace() { dnf_change install "$@"; }
dnf_upgrade() { dnf_change upgrade "$@"; }
dnf_remove() { dnf_change remove --noautoremove --setopt="protected_packages=$KEEP,dnf,systemd" "$@"; }

dnf_change() {
  use_proxy
  dnf --assumeyes --setopt=install_weak_deps=False ${ONLY:+--disablerepo '*' --enablerepo "$ONLY"} "$@"
}

# purge NAME...: all of them stay if anything else has come to need one.
purge() {
  # shellcheck disable=SC2046 # names have no spaces
  set -- $(installed | grep -xF "$(printf '%s\n' "$@")")
  [ $# -gt 0 ] || return 0
  if command -v dpkg-query >/dev/null; then
    needs=$(apt-get --simulate purge "$@" | sed -n 's/^\(Purg\|Remv\) \([^ :]*\).*/\2/p' | grep -vxF "$(printf '%s\n' "$@")" | xargs)
    [ -n "$needs" ] || DEBIAN_FRONTEND=noninteractive unlocked apt-get -q --yes -o Dpkg::Use-Pty=0 purge "$@"
  else
    needs=$(rpm --erase --test "$@" 2>&1) && rpm --erase "$@"
  fi
  [ -z "$needs" ] || echo "the packages stay, because others need them: $needs"
}
