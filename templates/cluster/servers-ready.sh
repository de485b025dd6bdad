#!/bin/sh
# Succeeds when each of SERVERS is ready, and so can take over.
for server in $SERVERS; do
  api /readyz 3 "$server" >/dev/null 2>&1 || { echo "$server is not ready"; exit 1; }
done
