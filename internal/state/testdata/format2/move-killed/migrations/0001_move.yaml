steps:
  - match: {apiVersion: old.example.com/v1, kind: Widget}
    move: {apiVersion: new.example.com/v1, kind: Widget, children: [{apiVersion: v1, kind: ConfigMap}]}
