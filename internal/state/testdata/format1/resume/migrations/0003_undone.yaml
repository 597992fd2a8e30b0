undo: true
steps:
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    edit: [set: {path: .spec.config.undone, value: ran}]
