steps:
  - match: {apiVersion: $GROUP/v2, kind: Widget, labelSelector: configured=yes}
    create:
      kinds: [{apiVersion: v1, kind: ConfigMap}]
      jq: |
        {apiVersion: "v1", kind: "ConfigMap", metadata: {name: "\(.metadata.name)-config", namespace: .metadata.namespace},
         data: {replicas: (.spec.replicas | tostring)}}
