#!/bin/sh
# What administrators do to their servers, all at once, for the user $1.
set -eu
echo 'deb [trusted=yes] http://192.0.2.1:8080/debian ./' >/tmp/lab.list
apt() { apt-get -qq -o Dir::Etc::SourceList=/tmp/lab.list "$@" >/dev/null; }
apt update && apt install tcsh
chsh -s /usr/bin/tcsh "$1"
cat >"/home/$1/.cshrc" <<'END'
echo "Welcome. You have mail."
sh -c 'echo "This system is monitored." >&2'
umask 077
setenv LANG de_DE.UTF-8
setenv TMPDIR /nowhere
cd /tmp
END
echo 'Authorised use only.' >/etc/issue.net
printf 'MaxSessions 1\nMaxAuthTries 3\nBanner /etc/issue.net\nAllowTcpForwarding no\nClientAliveInterval 300\n' >/etc/ssh/sshd_config.d/hard.conf
printf 'Defaults use_pty, umask=0077, timestamp_timeout=0, logfile=/var/log/sudo.log, secure_path=/usr/bin\n' >/etc/sudoers.d/hard
printf '[Login]\nKillUserProcesses=yes\n' | install -D /dev/stdin /etc/systemd/logind.conf.d/hard.conf
for folder in /tmp /run /dev/shm; do mount -o remount,bind,noexec $folder; done
systemctl reload ssh
systemctl kill --signal HUP systemd-logind
