#!/bin/sh
# Succeeds when each of NODES is Ready.
ready=$(kubectl get nodes -o 'jsonpath={range .items[*]}{.metadata.name}={.status.conditions[?(@.type=="Ready")].status}{"\n"}{end}')
late=$({ printf '%s\n' "$ready" | sed -n 's/=True$//p' | sed p; printf '%s\n' "$NODES"; } | sort | uniq -u | head -n 10 | xargs)
[ -z "$late" ] || { echo "not Ready: $late"; exit 1; }
