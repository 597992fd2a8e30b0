undo: true
steps:
  - match: &widgets {apiVersion: old.example.com/v1, kind: Widget}
    edit: [set: {path: .spec.size, value: 4}]
  - match: *widgets
    create:
      kinds: [{apiVersion: v1, kind: ConfigMap}]
      jq: '{apiVersion: "v1", kind: "ConfigMap", metadata: {name: "made", namespace: .metadata.namespace}, data: {k: "v"}}'
  - match: {apiVersion: v1, kind: ConfigMap, name: spare}
    delete: {}
  - match: {apiVersion: v1, kind: ConfigMap, name: frozen}
    recreate: {edit: [set: {path: .data.mode, value: new}]}
  - match: *widgets
    move:
      apiVersion: new.example.com/v1
      children: [{apiVersion: v1, kind: ConfigMap}]
      kind: Widget
      edit: [rename: {from: .spec.note, to: .spec.color}]
