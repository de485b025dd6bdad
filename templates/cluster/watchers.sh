#!/bin/sh
# While the API is down, kube-proxy, Cilium and CoreDNS retry ever more slowly, and stay blind for a while after it is
# back. A pod that moved in that time would go on getting its Service's requests at its old address.
watchers() {
  for server in $SERVERS; do api /metrics 10 "$server" 2>/dev/null || true; done |
    awk '/^apiserver_longrunning_requests\{.*resource="endpointslices".*verb="WATCH"/ { count += $NF } END { print count + 0 }'
}

count_watchers() { watchers_before=$(watchers); }

# client-go waits a minute at most, and once more before it lists anew. A watcher that is later than that has gone.
await_watchers() {
  end=$(($(date +%s) + 120))
  until [ "$(watchers)" -ge "$watchers_before" ] || [ "$(date +%s)" -ge "$end" ]; do sleep 2; done
}
