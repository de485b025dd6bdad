#!/bin/sh
# Readies the shell for a command of the operator's.
export KUBELIFT_NODE KUBECONFIG
if [ -n "$UPLOADED" ]; then
  cd "$SCRIPTS" || exit
  chmod 700 "$UPLOADED"
fi
