#!/bin/sh
# has_only REQUEST ENTRY...: of the alternative names. They are compared as DER in hex, in which no name can hide another.
has_only() {
  rest=$(printf %s "$1" | base64 -d | openssl asn1parse | grep -aA1 ':X509v3 Subject Alternative Name$') || return 1
  [ "$(printf '%s\n' "$rest" | wc -l)" = 2 ] || return 1
  shift
  rest=${rest##*DUMP]:}
  case $rest in 3081*) rest=${rest#??????} ;; 30[0-7]*) rest=${rest#????} ;; *) return 1 ;; esac
  while [ -n "$rest" ]; do
    before=$rest
    for entry; do rest=${rest#"$entry"}; done
    [ "$rest" != "$before" ] || return 1
  done
}

# approve NODE ENTRY...
approve() {
  node=$1
  shift
  kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving -o \
    "jsonpath={range .items[?(@.spec.username==\"system:node:$node\")]}{.metadata.name} {.spec.request} {.status.conditions[*].type}{\"\n\"}{end}" |
    while read -r name request verdict; do
      [ -z "$verdict" ] || continue
      subject=$(printf %s "$request" | base64 -d | openssl req -noout -subject -nameopt RFC2253)
      if [ "${subject#subject=}" = "CN=system:node:$node,O=system:nodes" ] && has_only "$request" "$@"; then
        kubectl certificate approve "$name"
      else
        echo "$name asks for other names, and is left as it is"
      fi
    done
}

approve_until_served() {
  for _ in $(seq 60); do
    approve "$@"
    sleep 1
    ! api "/api/v1/nodes/$1/proxy/healthz" 5 >/dev/null 2>&1 || return 0
  done
  echo "the kubelet of $1 serves no certificate"
  return 1
}
