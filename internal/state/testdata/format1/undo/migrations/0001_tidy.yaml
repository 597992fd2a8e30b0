undo: true
steps:
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    edit:
      - rename: {from: .spec.colour, to: .spec.color}
      - default: {path: ".spec.listeners[].port", value: 80}
      - set: {path: .spec.paused, value: false}
      - remove: .spec.quota
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    edit: [set: {path: .spec.color, value: blue}]
  - match: {apiVersion: apps/v1, kind: Deployment}
    edit: [set: {path: .spec.strategy.type, value: RollingUpdate}]
