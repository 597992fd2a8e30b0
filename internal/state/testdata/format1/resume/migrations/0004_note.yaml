params: {note: null}
steps:
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    edit: [set: {path: .spec.note, value: "${note}"}]
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    assert: {that: .spec.size < 10, message: it is too large}
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    edit: [set: {path: .spec.paused, value: true}]
