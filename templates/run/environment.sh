#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin LC_ALL=C HOME=/root
umask 022
cd / || exit
# Only downloads go through the host's proxy, by `use_proxy`. kubeadm would copy it into the control plane's manifests.
export HOST_HTTP_PROXY="${http_proxy:-${HTTP_PROXY:-}}" HOST_HTTPS_PROXY="${https_proxy:-${HTTPS_PROXY:-}}" HOST_NO_PROXY="${no_proxy:-${NO_PROXY:-}}"
unset http_proxy https_proxy no_proxy all_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY TMPDIR CDPATH
