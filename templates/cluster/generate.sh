#!/bin/sh
# What kubeadm would write, made in memory. Changes nothing.
scratch=$(mktemp -d /run/kubelift-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

# generate DRY-RUN...: kubeadm's words go to standard error.
generate() { KUBEADM_INIT_DRYRUN_DIR=$(mktemp -d "$scratch/out-XXXXXX") "$@" >/dev/null; }

# generated NAME: the path of that file. kubeadm 1.31 makes one more directory around it.
generated() { find "$scratch"/out-* -name "$1"; }
