steps:
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    edit: [rename: {from: .spec.colour, to: .spec.color}]
