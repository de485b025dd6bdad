#!/bin/sh
# Service account tokens are signed with RSA whatever the certificates use: cloud providers' identity federation takes
# nothing else. kubeadm keeps a key that it finds.
pki=/etc/kubernetes/pki
if [ ! -e $pki/sa.key ]; then
  mkdir -p $pki
  (umask 077 && openssl genrsa -out $pki/.sa.key 2048 && openssl rsa -in $pki/.sa.key -pubout -out $pki/sa.pub)
  mv $pki/.sa.key $pki/sa.key
fi
