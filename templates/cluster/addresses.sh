#!/bin/sh
# with_address SIDE: keeps the lines that start with an IPv4 address `inside` or `outside` RANGE.
with_address() {
  awk -v side="$1" -v range="$RANGE" '
    function block(address) {
      split(address, byte, ".")
      return int((((byte[1] * 256 + byte[2]) * 256 + byte[3]) * 256 + byte[4]) / 2 ^ (32 - part[2]))
    }
    BEGIN { split(range, part, "/") }
    $1 ~ /^[0-9]+\./ && (block($1) == block(part[1])) == (side == "inside")'
}

# strays SIDE [NODE]: prints the address, namespace and name of each pod on that side, but none on its host's network.
strays() {
  pods=$(kubectl get pods --all-namespaces \
    --field-selector "status.phase!=Succeeded,status.phase!=Failed${2:+,spec.nodeName=$2}" -o \
    'jsonpath={range .items[*]}{.status.podIP} {.metadata.namespace} {.metadata.name} {.spec.hostNetwork}{"\n"}{end}') || return
  printf '%s\n' "$pods" | sed '/ true$/d' | with_address "$1"
}

no_strays() {
  left=$(strays "$@")
  [ -z "$left" ] || { printf '%s\n' "$left" | awk 'NR <= 5 { print $2 "/" $3 " still has " $1 }'; return 1; }
}

recreate_strays() {
  left=$(strays "$@")
  printf '%s\n' "$left" | while read -r _ namespace name; do
    [ -z "$name" ] || kubectl -n "$namespace" delete pod "$name" --ignore-not-found --wait=false
  done
}
