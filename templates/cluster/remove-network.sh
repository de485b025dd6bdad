#!/bin/sh
# For each pod network: remove_ NAMESPACE RELEASE takes its workloads, gone_ sees that its agents have ended, and
# forget_ takes the rest. Each covers an install by Helm and by manifest, and can be repeated.
delete() { kubectl delete --ignore-not-found --timeout=5m "$@"; }
uninstall() { [ -z "$2" ] || helm -n "$1" uninstall "$2" --no-hooks --ignore-not-found; }
definitions() {
  defined=$(kubectl get customresourcedefinitions -o 'jsonpath={range .items[*]}{.metadata.name}{"\n"}{end}') || return
  printf '%s\n' "$defined" | grep -E "$1" || true
}

# forget GROUPS ANNOTATIONS: two patterns.
forget() {
  names=$(definitions "$1")
  printf '%s\n' "$names" | xargs -r kubectl delete --ignore-not-found --timeout=5m customresourcedefinitions
  # shellcheck disable=SC2016 # a Go template
  keys=$(kubectl get nodes -o 'go-template={{range .items}}{{range $key, $_ := .metadata.annotations}}{{println $key}}{{end}}{{end}}')
  printf '%s\n' "$keys" | grep -E "$2" | sort -u | sed 's/$/-/' | xargs -r kubectl annotate nodes --all
}

# A stopping agent says that the network is down, and that taints its node.
declare_network_up() {
  reasons=$(kubectl get nodes -o \
    'jsonpath={range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="NetworkUnavailable")].reason}{"\n"}{end}')
  for name in $(printf '%s\n' "$reasons" | sed -nE 's/ (Calico|Flannel).*//p'); do
    kubectl patch node "$name" --subresource=status --patch \
      '{"status": {"conditions": [{"type": "NetworkUnavailable", "status": "False", "reason": "CiliumIsUp", "message": ""}]}}'
  done
}

remove_calico() {
  # The operator must outlive these: only it takes their finalizers off, and those of what it made.
  for kind in whiskers goldmanes apiservers installations; do
    found=$(definitions "^$kind\\.operator\\.tigera\\.io\$")
    [ -z "$found" ] || delete "$found" --all
  done
  delete apiservice v3.projectcalico.org
  delete namespace calico-system calico-apiserver
  uninstall "$@"
  delete namespace tigera-operator
  delete -n kube-system daemonset/calico-node service/calico-typha configmap/calico-config
  delete -n kube-system deployment,poddisruptionbudget calico-kube-controllers calico-typha
}
gone_calico() { no_pods k8s-app=calico-node; }
forget_calico() {
  delete -n kube-system serviceaccount calico-node calico-cni-plugin calico-kube-controllers
  delete clusterrole,clusterrolebinding calico-node calico-cni-plugin calico-kube-controllers calico-tier-getter \
    tigera-operator tigera-operator-secrets
  forget '\.(projectcalico\.org|operator\.tigera\.io)$' '^projectcalico\.org/'
  declare_network_up
}

remove_flannel() {
  uninstall "$@"
  delete namespace kube-flannel
  delete -n kube-system daemonset/kube-flannel-ds daemonset/kube-flannel configmap/kube-flannel-cfg
}
gone_flannel() { no_pods app=flannel; }
forget_flannel() {
  delete -n kube-system serviceaccount flannel
  delete clusterrole,clusterrolebinding flannel
  forget '^$' '^flannel\.alpha\.coreos\.com/'
  declare_network_up
}

remove_cilium() { uninstall "$@"; }
gone_cilium() { no_pods k8s-app=cilium && no_pods io.cilium/app=operator; }
forget_cilium() {
  delete leases --all-namespaces --field-selector metadata.name=cilium-operator-resource-lock
  # Tetragon's definitions are in the same group.
  forget '^cilium[a-z0-9]*\.cilium\.io$' '^(io\.cilium\.|network\.cilium\.io/)'
  taints=$(kubectl get nodes -o 'jsonpath={range .items[*]}{.metadata.name} {.spec.taints[*].key}{"\n"}{end}')
  for name in $(printf '%s\n' "$taints" | sed -n 's| .*node\.cilium\.io/agent-not-ready.*||p'); do
    kubectl taint node "$name" node.cilium.io/agent-not-ready-
  done
}
