#!/bin/sh
# Hands its input to the kubelift that started this step, and prints the answer. If that has gone, it fails soon, and
# Helm has changed nothing.
set -eu
umask 077
cd "${0%/*}/.."

# await SECONDS FILE...
await() {
  end=$(($(date +%s) + $1))
  shift
  while [ "$(date +%s)" -lt "$end" ]; do
    for file in "$@"; do [ ! -e "$file" ] || return 0; done
    sleep 0.1
  done
  echo "kubelift did not answer for the rendered objects" >&2
  exit 1
}

rm -f taken answer refusal
cat >rendering
mv rendering rendered
trap 'rm -f rendered' EXIT
await 20 taken
await 90 answer refusal
[ ! -e refusal ] || { cat refusal >&2 && exit 1; }
cat answer
