steps:
  - match: &junk {apiVersion: v1, kind: ConfigMap, namespace: $NAMESPACE, labelSelector: junk=yes}
    delete: {}
  - match: *junk
    wait: gone
