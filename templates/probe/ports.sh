#!/bin/sh
# Tries a TCP connection to each ADDRESS PORT of the lines of PORTS, with bash because a bare host has nothing else.
# shellcheck disable=SC2016 # the inner shells expand these
printf '%s\n' "$PORTS" | xargs -P 128 -L 1 sh -c '
  said=$(LC_ALL=C timeout 5 bash -c ": </dev/tcp/$1/$2" 2>&1)
  printf "\0%s %s\0%s %s" "$1" "$2" "$?" "$said"' -
