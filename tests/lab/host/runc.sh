#!/bin/sh
# Comes before a host's own runc. A privileged container gets a new, writable /proc and /sys, and so the machine's
# kernel-wide settings: this makes those read-only. Any other container has a longer list further on, which wins.
previous=
for word; do
  if [ "$previous" = --bundle ]; then
    paths=$(for path in /proc/sys/* /proc/sysrq-trigger /sys/kernel /sys/module; do
      [ "$path" = /proc/sys/net ] || printf '"%s",' "$path"
    done)
    sed -i "s|,\"linux\":{|&\"readonlyPaths\":[${paths%,}],|" "$word/config.json" || exit
  fi
  previous=$word
done
exec /usr/sbin/runc "$@"
