undo: true
steps:
  - match: {apiVersion: $GROUP/v2, kind: Widget}
    edit:
      - rename: {from: .spec.colour, to: .spec.color}
      - remove: .metadata.finalizers[]? | select(. == "example.com/old")
  - match: {apiVersion: $GROUP/v2, kind: Widget}
    edit:
      - default: {path: .status.phase, value: Migrated}
