#!/bin/sh
# rewrite RESOURCE: an empty patch changes no object, yet the API server stores each anew that has another key.
rewrite() {
  if ! said=$(kubectl get "$1" --all-namespaces --chunk-size=0 --field-selector metadata.name=none 2>&1); then
    case $said in *"doesn't have a resource type"*) return 0 ;; *) echo "$said" && return 1 ;; esac
  fi
  names=$(kubectl get "$1" --all-namespaces -o 'go-template={{range .items}}
---
{{printf "{apiVersion: %q, kind: %q, metadata: {namespace: %q, name: %q}}" .apiVersion .kind (or .metadata.namespace "") .metadata.name}}{{end}}')
  [ -n "$names" ] || return 0
  said=$(printf '%s\n' "$names" | kubectl patch -f - --type=merge --patch='{}' 2>&1 >/dev/null) && return 0
  # One that has gone meanwhile needs no key.
  [ -n "$said" ] && ! printf '%s\n' "$said" | grep -v '(NotFound)'
}
