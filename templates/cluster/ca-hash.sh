#!/bin/sh
# The pin by which a joining node recognises the cluster.
key=$(openssl x509 -pubkey -noout -in "$PKI/ca.crt")
printf '%s\n' "$key" | sed '/^-----/d' | base64 -d | sha256sum | cut -d' ' -f1
