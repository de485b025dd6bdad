#!/bin/sh
# no_pods SELECTOR [FLAG]
no_pods() {
  left=$(kubectl get pods --all-namespaces -o name --selector "$@")
  [ -z "$left" ] || { echo "still there: $(printf '%s\n' "$left" | head -n 5 | xargs)"; return 1; }
}
