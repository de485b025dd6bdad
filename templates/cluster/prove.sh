#!/bin/sh
# Succeeds when NODE's probe pod is on its SIDE of RANGE, and its network works.
fail() { echo "$*" && exit 1; }
in_pod() { pod=$1 && shift && kubectl -n "$PROBE" exec "$pod" -- "$@"; }

is_inside() { [ -n "$(printf '%s\n' "$1" | with_address inside)" ]; }

# reaches POD ITS-ADDRESS OTHER-ADDRESS
reaches() {
  said=$(in_pod "$1" wget -q -T 3 -O - "http://$3:8080/cgi-bin/client" 2>&1) || fail "$2 does not reach $3: $said"
  # kubectl may add warnings of its own.
  seen=$(printf '%s\n' "$said" | grep -xE '[0-9.]+') || true
  # Cilium gives whatever enters its tunnel from elsewhere an address of the sender's node, in its own range.
  if ! is_inside "$2" && is_inside "$3" && is_inside "$seen"; then return; fi
  [ "$seen" = "$2" ] || fail "$3 sees $2 as $seen"
}

probes=$(kubectl -n "$PROBE" get pods --field-selector status.phase=Running -o \
  'jsonpath={range .items[*]}{.status.podIP} {.metadata.name} {.spec.nodeName} {.metadata.deletionTimestamp}{"\n"}{end}')
own=$(printf '%s\n' "$probes" | with_address "$SIDE" | awk -v node="$NODE" 'NF == 3 && $3 == node { print $1, $2; exit }')
[ -n "$own" ] || fail "no probe pod runs on $NODE with an address $SIDE $RANGE"
address=${own% *} name=${own#* }

# One peer on each network, from a node that is in service: a cordoned one may be in the middle of its own move.
in_service=" $(kubectl get nodes --field-selector spec.unschedulable=false -o 'jsonpath={.items[*].metadata.name}') "
for network in $(printf '%s\n' outside "$SIDE" | uniq); do
  peer=$(printf '%s\n' "$probes" | with_address "$network" |
    awk -v node="$NODE" -v nodes="$in_service" 'NF == 3 && $3 != node && index(nodes, " " $3 " ") { print $1, $2; exit }')
  [ -n "$peer" ] || continue
  reaches "$name" "$address" "${peer% *}"
  reaches "${peer#* }" "${peer% *}" "$address"
done

# The API server refuses plain HTTP with a 400, which shows that it was reached.
said=$(in_pod "$name" wget -T 3 -O - "http://kubernetes.default.svc.$DOMAIN.:443/" 2>&1) || true
case $said in
  *' 400 '*) ;;
  *'bad address'*) fail "$address gets no answer from the cluster's DNS" ;;
  *) fail "$address does not reach the API's Service: $said" ;;
esac
