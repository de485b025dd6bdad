#!/bin/sh
# Only kubeadm 1.35 takes this flag out, and a worker may skip that minor. No later kubelet starts with it.
drop_pause_flag() { [ ! -e "$1" ] || sed -i -E 's/ ?--pod-infra-container-image=[^ "]*//' "$1"; }
