#!/bin/sh
# Stands before the real sudo, and keeps what each call is sent. The files' names sort by arrival.
set -eu
mkdir -p "$HOME/received"
file=$HOME/received/$(date +%s%N)-$$
cat >"$file"
exec /usr/bin/sudo "$@" <"$file"
