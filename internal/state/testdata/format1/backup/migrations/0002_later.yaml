steps:
  - match: {apiVersion: v1, kind: ConfigMap, name: later}
    edit: [set: {path: .data.mode, value: new}]
