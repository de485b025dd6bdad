# What was gone by Kubernetes 1.21.
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: older}
spec:
  rollbackTo: {revision: 1}
  template:
    metadata: {labels: {app: old}}
    spec: {containers: [{name: a, image: a}]}
---
apiVersion: apps/v1beta1
kind: Deployment
metadata: {name: old}
spec: {template: {metadata: {labels: {app: old}}, spec: {containers: [{name: a, image: a}]}}}
---
apiVersion: extensions/v1beta1
kind: DaemonSet
metadata: {name: old}
spec: {template: {metadata: {labels: {app: old}}, spec: {containers: [{name: a, image: a}]}}}
---
apiVersion: apps/v1beta1
kind: StatefulSet
metadata: {name: old}
spec: {serviceName: old, template: {metadata: {labels: {app: old}}, spec: {containers: [{name: a, image: a}]}}}
---
apiVersion: apps/v1beta2
kind: ReplicaSet
metadata: {name: old}
spec:
  selector: {matchLabels: {app: old}}
  template: {metadata: {labels: {app: old}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: extensions/v1beta1
kind: NetworkPolicy
metadata: {name: old}
spec: {podSelector: {matchLabels: {app: old}}}
