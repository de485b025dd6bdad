# What Kubernetes 1.21 still served.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: widgets.old.example.com}
spec:
  group: old.example.com
  version: v1
  names: {kind: Widget, plural: widgets}
  subresources: {status: {}}
  additionalPrinterColumns:
    - {name: Size, type: integer, JSONPath: .spec.size}
  validation:
    openAPIV3Schema:
      properties:
        kind: {description: untyped}
        metadata: {type: object, description: its own, properties: {name: {type: string, maxLength: 20}}}
        spec:
          type: object
          oneOf:
            - {required: [size], description: sized}
            - {required: [weight], properties: {weight: {minimum: 1}}}
          properties:
            size: {type: integer}
            port: {anyOf: [{type: integer}, {type: string}]}
            either: {oneOf: [{type: string}, {type: object}]}
            loose: {properties: {known: {type: string}}}
            open: {type: object, additionalProperties: true}
            byName: {type: object, additionalProperties: {type: object, properties: {known: {type: string}}}}
            parts: {type: array, items: {type: object, properties: {known: {type: string}}}}
            anything: {type: array}
            template: {type: object, properties: {metadata: {type: object}}}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: gadgets.old.example.com}
spec:
  group: old.example.com
  scope: Cluster
  preserveUnknownFields: false
  names: {kind: Gadget, plural: gadgets}
  versions:
    - {name: v1, served: true, storage: true}
    - {name: v2, served: false}
  validation:
    openAPIV3Schema: {type: object, properties: {spec: {type: object}}}
  conversion:
    strategy: Webhook
    webhookClientConfig: {service: {namespace: old, name: converter}}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: bares.old.k8s.io}
spec: {group: old.k8s.io, version: v1, names: {kind: Bare, plural: bares}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingWebhookConfiguration
metadata: {name: old}
webhooks:
  - &webhook
    name: old.example.com
    clientConfig: {service: {namespace: old, name: hook}}
    rules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [nothings]}]
  - *webhook
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: ValidatingWebhookConfiguration
metadata: {name: old}
webhooks:
  - {name: old.example.com, sideEffects: NoneOnDryRun, failurePolicy: Fail, clientConfig: {service: {namespace: old, name: hook}}}
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: older}
spec:
  backend: {serviceName: web, servicePort: 80}
---
apiVersion: networking.k8s.io/v1beta1
kind: Ingress
metadata: {name: old}
spec:
  rules:
    - http: {paths: [{path: /a, backend: {serviceName: web, servicePort: http}}]}
---
apiVersion: networking.k8s.io/v1beta1
kind: IngressClass
metadata: {name: old}
spec: {controller: example.com/old}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: rbac.authorization.k8s.io/v1beta1, kind: Role, metadata: {name: old}}
  - {apiVersion: rbac.authorization.k8s.io/v1beta1, kind: ClusterRole, metadata: {name: old}}
  - apiVersion: rbac.authorization.k8s.io/v1beta1
    kind: RoleBinding
    metadata: {name: old}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: old}
  - apiVersion: rbac.authorization.k8s.io/v1beta1
    kind: ClusterRoleBinding
    metadata: {name: old}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: old}
  - {apiVersion: scheduling.k8s.io/v1beta1, kind: PriorityClass, metadata: {name: old}, value: 1}
  - {apiVersion: coordination.k8s.io/v1beta1, kind: Lease, metadata: {name: old}}
  - {apiVersion: storage.k8s.io/v1beta1, kind: StorageClass, metadata: {name: old}, provisioner: example.com/old}
  - {apiVersion: storage.k8s.io/v1beta1, kind: CSIDriver, metadata: {name: old.example.com}, spec: {}}
  - {apiVersion: storage.k8s.io/v1beta1, kind: CSINode, metadata: {name: old}, spec: {drivers: []}}
  - {apiVersion: storage.k8s.io/v1beta1, kind: CSIStorageCapacity, metadata: {name: old}, storageClassName: old}
  - apiVersion: storage.k8s.io/v1beta1
    kind: VolumeAttachment
    metadata: {name: old}
    spec: {attacher: old.example.com, nodeName: old, source: {persistentVolumeName: old}}
  - {apiVersion: node.k8s.io/v1beta1, kind: RuntimeClass, metadata: {name: old}, handler: old}
  - apiVersion: apiregistration.k8s.io/v1beta1
    kind: APIService
    metadata: {name: v1.served.example.com}
    spec: {group: served.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1}
  - {apiVersion: authentication.k8s.io/v1beta1, kind: TokenReview, metadata: {name: old}, spec: {token: none}}
  - apiVersion: authorization.k8s.io/v1beta1
    kind: SubjectAccessReview
    spec: {group: [old], resourceAttributes: {verb: get, resource: pods}}
---
apiVersion: discovery.k8s.io/v1beta1
kind: EndpointSlice
metadata: {name: old}
addressType: IPv4
endpoints:
  - {addresses: [203.0.113.1], topology: {kubernetes.io/hostname: a, topology.kubernetes.io/zone: b}}
---
apiVersion: batch/v1beta1
kind: CronJob
metadata: {name: old}
spec:
  schedule: 0 0 1 1 *
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
---
apiVersion: policy/v1beta1
kind: PodDisruptionBudget
metadata: {name: old}
spec: {minAvailable: 1, selector: {}}
---
apiVersion: autoscaling/v2beta1
kind: HorizontalPodAutoscaler
metadata: {name: older}
spec:
  maxReplicas: 2
  scaleTargetRef: {apiVersion: extensions/v1beta1, kind: Deployment, name: old}
  metrics:
    - {type: Resource, resource: {name: cpu, targetAverageUtilization: 50}}
    - {type: Pods, pods: {metricName: a, targetAverageValue: 1k}}
    - {type: Object, object: {target: {kind: Service, name: web}, metricName: b, targetValue: "2"}}
    - {type: External, external: {metricName: c, metricSelector: {matchLabels: {d: e}}, targetAverageValue: "3"}}
---
apiVersion: autoscaling/v2beta2
kind: HorizontalPodAutoscaler
metadata: {name: old}
spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: old}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1beta1
kind: PriorityLevelConfiguration
metadata: {name: old}
spec: {type: Limited, limited: {assuredConcurrencyShares: 7, limitResponse: {type: Reject}}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1beta1
kind: FlowSchema
metadata: {name: old}
spec: {priorityLevelConfiguration: {name: old}}
