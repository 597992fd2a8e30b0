steps:
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    recreate: {edit: [set: {path: .spec.note, value: new}]}
