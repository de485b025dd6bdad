#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin LC_ALL=C HOME=/root
umask 022
cd / || exit
# Only downloads go through the host's proxy, by `use_proxy`. kubeadm copies each variable that ends in _proxy
# into the control plane's manifests.
export PROXY_FOR_HTTP="${http_proxy:-${HTTP_PROXY:-}}" PROXY_FOR_HTTPS="${https_proxy:-${HTTPS_PROXY:-}}" PROXY_EXCEPT="${no_proxy:-${NO_PROXY:-}}"
unset http_proxy https_proxy no_proxy all_proxy ftp_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY FTP_PROXY TMPDIR CDPATH
