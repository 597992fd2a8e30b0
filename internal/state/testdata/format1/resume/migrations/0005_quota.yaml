steps:
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    edit: [set: {path: .spec.quota, value: 5}]
