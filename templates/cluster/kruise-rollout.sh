#!/bin/sh
# Succeeds when each of Kruise's DaemonSets in RELEASE has gone as far as its partition or its pause lets it.
sets=$(kubectl -n "$NAMESPACE" get daemonsets.apps.kruise.io -o 'jsonpath={range .items[*]}{.metadata.annotations.meta\.helm\.sh/release-name}|{.metadata.name}|{.metadata.generation}|{.status.observedGeneration}|{.status.desiredNumberScheduled}|{.status.updatedNumberScheduled}|{.status.numberAvailable}|{.spec.updateStrategy.rollingUpdate.partition}|{.spec.updateStrategy.rollingUpdate.paused}{.spec.updateStrategy.type}{"\n"}{end}')
printf '%s\n' "$sets" | while IFS='|' read -r owner name generation observed desired updated available partition held; do
  [ "$owner" = "$RELEASE" ] || continue
  [ "${observed:-0}" -ge "$generation" ] || { echo "Kruise has not taken up $name yet"; exit 1; }
  case $held in true* | OnDelete) due=0 ;; *) due=$((${desired:-0} - ${partition:-0})) ;; esac
  if [ "${updated:-0}" -ge "$due" ] && [ "${available:-0}" -ge "${desired:-0}" ]; then continue; fi
  echo "$name has ${updated:-0} of $due pods updated, and ${available:-0} of $desired available"
  kubectl -n "$NAMESPACE" get pods -o 'jsonpath={range .items[*]}{.metadata.ownerReferences[0].name} {.status.conditions[?(@.type=="Ready")].status} {.metadata.name} {.spec.nodeName} {.status.containerStatuses[*].state.waiting.reason}{"\n"}{end}' |
    awk -v name="$name" '$1 == name && $2 != "True" && ++shown <= 5 { $1 = ""; sub(/^ (False )?/, ""); print "not Ready: the pod " $0 }'
  exit 1
done
