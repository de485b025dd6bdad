#!/bin/sh
# Succeeds when each of NODES that has joined is Ready.
ready=$(kubectl get nodes -o 'jsonpath={range .items[*]}{.metadata.name}={.status.conditions[?(@.type=="Ready")].status}{"\n"}{end}')
late=$({ printf '%s\n' "$ready" | sed '/=True$/d; s/=.*//'; printf '%s\n' "$NODES"; } | sort | uniq -d | head -n 10 | xargs)
[ -z "$late" ] || { echo "not Ready: $late"; exit 1; }
