#!/bin/sh
# Succeeds when every etcd member votes and is healthy.
members=$(etcd /v3/cluster/member/list '{}')
if learner=$(printf '%s\n' "$members" | grep -oE '\{[^{]*"isLearner": ?true'); then
  echo "a member does not vote yet: $(printf '%s\n' "$learner" | grep -m1 -oE 'https://[^"]*:2380')"
  exit 1
fi
for url in $(printf '%s\n' "$members" | grep -oE 'https://[^"]*:2379'); do
  etcd /health '' "$url" >/dev/null || { echo "$url is not healthy"; exit 1; }
done
