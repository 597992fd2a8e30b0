cases:
  - name: the setting moves, and the others stay
    given:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: widget-operator, namespace: widgets}
        data:
          config.yaml: |
            controller:
              resync: 10m
            workers: 4
    want:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: widget-operator, namespace: widgets}
        data:
          config.yaml: |
            controller:
              resync: 10m
              workers: 4
  - name: a ConfigMap without settings is left alone
    given:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: widget-operator, namespace: widgets}}
