steps:
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    edit: [set: {path: .spec.config.baseline, value: ran}]
