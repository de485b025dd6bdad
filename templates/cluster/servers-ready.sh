#!/bin/sh
# Succeeds when each of SERVERS is ready, and so can take over.
for server in $SERVERS; do
  kubectl --server "https://$server" --request-timeout=3s get --raw /readyz >/dev/null || { echo "$server is not ready"; exit 1; }
done
