apiVersion: flowcontrol.apiserver.k8s.io/v1beta3
kind: FlowSchema
metadata:
  name: legacy-flows
spec:
  matchingPrecedence: 9500
  priorityLevelConfiguration: {name: global-default}
  rules:
    - subjects:
        - {kind: User, user: {name: nobody}}
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: [/version]}
