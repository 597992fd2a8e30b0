cases:
  - name: every old field moves
    params: {port: "8080"}
    given:
      - apiVersion: example.com/v2
        kind: Widget
        metadata:
          name: cart
          namespace: shop
          finalizers: [example.com/old, backup.example.org/snapshot]
        spec:
          replicas: 2
          colour: red
          listeners: [{name: web}, {name: metrics, port: 9090}]
    want:
      - apiVersion: example.com/v2
        kind: Widget
        metadata:
          name: cart
          namespace: shop
          finalizers: [backup.example.org/snapshot]
          annotations: {example.com/class: standard}
        spec:
          replicas: 2
          color: red
          listeners: [{name: web, port: 8080}, {name: metrics, port: 9090}]
  - name: a Widget in the new form is left alone
    given:
      - apiVersion: example.com/v2
        kind: Widget
        metadata:
          name: search
          namespace: shop
          annotations: {example.com/class: premium}
        spec: {replicas: 0, color: blue, quota: 9223372036854775807}
  - name: neither of two colors is overwritten
    given:
      - {apiVersion: example.com/v2, kind: Widget, metadata: {name: torn, namespace: shop}, spec: {colour: red, color: blue}}
    refused: holds another value
