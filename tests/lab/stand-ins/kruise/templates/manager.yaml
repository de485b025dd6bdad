apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: daemonsets.apps.kruise.io}
spec:
  group: apps.kruise.io
  scope: Namespaced
  names: {kind: DaemonSet, plural: daemonsets, shortNames: [ads]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kruise-mutating-webhook-configuration
  annotations: {template: ""}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kruise-manager}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kruise-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: kruise-manager, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kruise-controller-manager
  labels: {control-plane: controller-manager}
spec:
  replicas: {{ .Values.manager.replicas }}
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels: {control-plane: controller-manager}
    spec:
      serviceAccountName: kruise-manager
      terminationGracePeriodSeconds: 1
      containers:
        - name: manager
          image: registry.lab.test/lab/network:1
          command: [sh, -c, {{ print (.Files.Get "common.sh") (.Files.Get "manager.sh") | toJson }}]
