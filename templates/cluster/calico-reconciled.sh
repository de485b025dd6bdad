#!/bin/sh
# Succeeds when Calico's operator has worked through the Installation as it is now.
is_reconciled() {
  state=$(kubectl get installations.operator.tigera.io default -o \
    'jsonpath={.metadata.generation} {range .status.conditions[?(@.type=="Degraded")]}{.observedGeneration} {.status} {.message}{end}') || return
  case $state in "${state%% *} ${state%% *} False"*) ;; *) echo "its generation, the one seen, and whether it is degraded: $state" && return 1 ;; esac
}
