description: Widgets spell it color
steps:
  - match: {apiVersion: example.com/v1, kind: Widget}
    edit:
      - rename: {from: .spec.colour, to: .spec.color}
