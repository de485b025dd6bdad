#!/bin/sh
# Installs and removes packages. Both managers wait for whoever holds their lock.
apt_install() { apt_change install --no-remove "$@"; }
# A time daemon takes the place of any other.
apt_replace() { apt_change install "$@"; }
apt_upgrade() { apt_change install --no-remove --only-upgrade "$@"; }

# A removal takes along whatever depends on it, which must be none of KEEP.
apt_remove() {
  for name in $(apt-get --simulate remove "$@" | sed -n 's/^Remv \([^ :]*\).*/\1/p'); do
    case ,$KEEP, in *,"$name",*) echo "removing $* would also remove $name" && return 1 ;; esac
  done
  apt_change remove "$@"
}

apt_change() {
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
  set -- --yes --no-install-recommends -o Dpkg::Options::=--force-confold -o Dpkg::Use-Pty=0 "$@"
  # Finishes what a power cut interrupted.
  [ -z "$(ls -A /var/lib/dpkg/updates)" ] || unlocked dpkg --configure --pending --force-confold
  unlocked apt_get update
  unlocked apt_get "$@"
}

apt_get() {
  apt-get -q -o Acquire::Retries=3 -o Acquire::Languages=none \
    ${ONLY:+-o "Dir::Etc::SourceList=$ONLY" -o Dir::Etc::SourceParts=/dev/null -o APT::Get::List-Cleanup=0} "$@"
}

# apt's own lock timeout does not cover `update`. Its message names the holder.
unlocked() {
  end=$(($(date +%s) + 1200))
  until said=$("$@" 2>&1); do
    if ! printf '%s\n' "$said" | grep -m1 -E 'Could not get lock|locked by another' || [ "$(date +%s)" -ge "$end" ]; then
      printf '%s\n' "$said"
      return 1
    fi
    sleep 2
  done
  printf '%s\n' "$said"
}

dnf_install() { dnf_change install "$@"; }
dnf_replace() { dnf_change install "$@"; }
dnf_upgrade() { dnf_change upgrade "$@"; }
dnf_remove() { dnf_change remove --noautoremove --setopt="protected_packages=$KEEP,dnf,systemd" "$@"; }

dnf_change() {
  dnf --assumeyes --setopt=install_weak_deps=False ${ONLY:+--disablerepo '*' --enablerepo "$ONLY"} "$@"
}
