#!/bin/sh
ca_is_valid() { openssl x509 -checkend 0 -noout -in "$PKI/ca.crt" || { echo "the cluster's CA has expired" && return 1; }; }

# beside_the_ca COMMAND...: kubeadm keeps a certificate that it finds, so for this command alone it finds only the CA.
# The API server loads the new one by itself.
beside_the_ca() {
  rm -rf "$PKI/.next"
  mkdir -m 700 "$PKI/.next"
  cp -p "$PKI/ca.crt" "$PKI/ca.key" "$PKI/.next/"
  unshare --mount sh -eus "$PKI" "$@" <<'END'
mount --bind "$1/.next" "$1"
shift
"$@"
END
  sync "$PKI/.next/apiserver."*
  mv "$PKI/.next/apiserver.key" "$PKI/.next/apiserver.crt" "$PKI/"
  rm -rf "$PKI/.next"
}

# serves ADDRESS FILE
serves() {
  served=$(timeout 5 openssl s_client -connect "$1" </dev/null 2>/dev/null | openssl x509 -noout -fingerprint)
  [ "$served" = "$(openssl x509 -noout -fingerprint -in "$PKI/$2")" ] || { echo "$1 does not serve $2 yet" && return 1; }
}

# sign_request FILE SUBJECT: prints a kubelet's client certificate. A node gets none but in its own name.
sign_request() {
  asked=$(openssl req -noout -subject -nameopt RFC2253 -in "$1")
  [ "${asked#subject=}" = "$2" ] || { echo "the request has the $asked" >&2 && return 1; }
  printf 'basicConstraints=critical,CA:FALSE\nkeyUsage=critical,digitalSignature\nextendedKeyUsage=clientAuth\n' >"$1.uses"
  openssl x509 -req -in "$1" -extfile "$1.uses" -days 365 -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -set_serial "0x$(openssl rand -hex 8)"
  rm -f "$1" "$1.uses"
}
