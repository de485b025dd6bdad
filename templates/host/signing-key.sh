#!/bin/sh
# Service account tokens are signed with RSA whatever the certificates use: cloud providers' identity federation takes
# nothing else. kubeadm keeps a key that it finds.
if [ ! -e "$PKI/sa.key" ]; then
  mkdir -p "$PKI"
  (umask 077 && openssl genrsa -out "$PKI/.sa.key" 2048 && openssl rsa -in "$PKI/.sa.key" -pubout -out "$PKI/sa.pub")
  mv "$PKI/.sa.key" "$PKI/sa.key"
fi
