# Every `extra` is a field that the definition does not declare.
apiVersion: old.example.com/v1
kind: Widget
metadata: {name: whole}
extra: {a: 1}
spec:
  size: 1
  extra: {a: {b: 1}}
  port: http
  either: {extra: 1}
  loose: {known: a, extra: 1}
  open: {extra: {a: 1}}
  byName: {a: {known: a, extra: 1}}
  parts: [{known: a, extra: {a: 1}}]
  anything: [1, {extra: 1}]
  template: {metadata: {labels: {a: b}, extra: 1}}
