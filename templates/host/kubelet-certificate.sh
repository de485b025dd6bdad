#!/bin/sh
# A new client certificate for a kubelet that can no longer ask for one. The key never leaves the node.
pki=/var/lib/kubelet/pki
umask 077
mkdir -p $pki

# print_request SUBJECT
print_request() {
  openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $pki/.next.key -subj "$1"
}

# take_certificate FILE, in the form in which the kubelet goes on rotating it.
take_certificate() {
  pair=$pki/kubelet-client-$(date +%F-%H-%M-%S).pem
  { cat "$1" && echo && cat $pki/.next.key; } >"$pair"
  sync "$pair"
  ln -sfn "$pair" $pki/kubelet-client-current.pem
  sed -i -E "s#^( *client-(certificate|key))-data:.*#\1: $pki/kubelet-client-current.pem#" /etc/kubernetes/kubelet.conf
  rm -f "$1" $pki/.next.key
}
