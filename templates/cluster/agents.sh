#!/bin/sh
# Watches a pod network. AGENTS selects its pod on each node, and PODS those and what they depend on.

ago() { date -u -d "$1 seconds ago" +%FT%TZ; }

# stuck [NODES]: fails, with the container's own words, when one keeps crashing or gets no image for a minute.
# Pods from before BEGAN may be about to be replaced, and get a minute in which to go.
stuck() {
  # shellcheck disable=SC2016 # a Go template
  each='{{if not .ready}}{{$pod.metadata.namespace}} {{$pod.metadata.name}} {{$pod.spec.nodeName}} {{$pod.status.startTime}}
    {{- " "}}{{.name}} {{.restartCount}} {{with .lastState.terminated}}{{or .finishedAt "0"}}{{else}}0{{end}}
    {{- with .state.terminated}} {{.reason}}{{end}}{{with .state.waiting}} {{.reason}} {{.message}}{{end}}{{"\n"}}{{end}}'
  found=$(kubectl get pods --all-namespaces --selector "$PODS" -o "go-template={{range \$pod := .items}}{{if not .metadata.deletionTimestamp}}
    {{- range .status.initContainerStatuses}}$each{{end}}{{range .status.containerStatuses}}$each{{end}}{{end}}{{end}}" 2>/dev/null |
    awk -v nodes="$(printf %s "${1:-}" | tr '\n' ' ')" -v began="$BEGAN" -v minute="$(ago 60)" -v lately="$(ago 360)" '
      nodes != "" && !index(" " nodes " ", " " $3 " ") || $4 < began && began > minute { next }
      # The count goes back over the whole life of the pod, so the end before this one has to be recent.
      $6 >= 3 && $7 > lately && $8 ~ /^(CrashLoopBackOff|Error|OOMKilled|StartError|RunContainerError)$/ && !/back-off 10s/ ||
        $8 == "ImagePullBackOff" && $4 < minute { print; exit }')
  [ -n "$found" ] || return 0
  printf '%s\n' "$found" | while read -r namespace pod node _ container _ _ reason message; do
    case $reason in
      ImagePullBackOff) echo "$namespace/$pod on $node has no image: $message" ;;
      *)
        # A stack trace or a page of usage may have pushed the reason out of the last lines.
        kubectl -n "$namespace" logs "$pod" -c "$container" --tail=500 2>&1 | cut -c-600 | awk '
          { line[NR] = $0 } /^panic:|level=fatal|\[(FATAL|PANIC)\]/ { reason = NR }
          END { if (reason && reason <= NR - 10) print line[reason] "\n..."; for (n = NR - 9; n <= NR; n++) if (n > 0) print line[n] }'
        echo "$container in $namespace/$pod on $node keeps crashing ($reason); above are its last lines"
        ;;
    esac
  done
  return 1
}

# For a wait whose condition does not hold yet.
give_up_if_stuck() {
  stuck "$@" || exit "$HOPELESS"
  exit 1
}

# unless_stuck PROGRAM...: runs it, and ends it early when a pod is stuck.
unless_stuck() {
  BEGAN=$(ago 0)
  env "$@" &
  program=$! status=0
  while sleep 5; do
    said=$(stuck) || { printf '%s\n' "$said" >"$DIR/stuck" && kill $program && break; }
  done &
  wait $program || status=$?
  kill $! 2>/dev/null || true
  [ ! -e "$DIR/stuck" ] || { cat "$DIR/stuck" >&2 && rm "$DIR/stuck" && status=1; }
  return $status
}

# For each of NODES that has joined.
agents_are_ready() {
  joined=$(kubectl get nodes -o 'jsonpath={range .items[*]}{.metadata.name}{"\n"}{end}')
  states=$(kubectl get pods --all-namespaces --selector "$AGENTS" -o \
    'jsonpath={range .items[*]}{.spec.nodeName} {.status.conditions[?(@.type=="Ready")].status}{.metadata.deletionTimestamp}{"\n"}{end}')
  late=$(printf '%s\n' "$NODES" | grep -xF "$joined" | grep -vxF "$(printf '%s\n' "$states" | sed -n 's/ True$//p')" | head -n 10)
  [ -n "$late" ] || return 0
  echo "no agent is Ready on $(printf '%s\n' "$late" | xargs)"
  give_up_if_stuck "$late"
}

or_stuck() { "$@" || give_up_if_stuck; }
