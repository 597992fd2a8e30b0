steps:
  - match: {apiVersion: v1, kind: ConfigMap, namespace: $NAMESPACE, labelSelector: frozen=yes}
    recreate:
      edit:
        - set: {path: .data.mode, value: new}
