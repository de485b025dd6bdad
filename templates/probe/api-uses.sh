#!/bin/sh
# Reads where API versions are in use: on objects of those RESOURCES that are served, in Helm releases, and in the
# requests that each of SERVERS has seen. No old version is asked for, because that would itself count as a use.
served=$(kubectl api-resources --verbs=list -o name 2>/dev/null) || [ -n "$served" ]
record objects
kubectl get "$(printf '%s\n' "$served" | grep -xF "$RESOURCES" | paste -sd,)" --all-namespaces --show-managed-fields -o \
  'jsonpath={range .items[*]}{"\u001e"}{.kind}{"\t"}{.metadata.namespace}{"\t"}{.metadata.name}{"\t"}{range .metadata.managedFields[*]}{.apiVersion},{.subresource},{.manager};{end}{"\t"}{.metadata.annotations.kubectl\.kubernetes\.io/last-applied-configuration}{end}'
record releases
api '/api/v1/secrets?labelSelector=owner%3Dhelm,status!%3Dsuperseded'
for server in $SERVERS; do
  record "metrics $server"
  metrics=$(api /metrics 30 "$server")
  printf '%s\n' "$metrics" | grep '^apiserver_requested_deprecated_apis{' || true
done
