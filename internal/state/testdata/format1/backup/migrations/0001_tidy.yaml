steps:
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    edit: [remove: .spec.quota, set: {path: .spec.note, value: new}]
  - match: {apiVersion: v1, kind: ConfigMap, name: settings}
    delete: {}
