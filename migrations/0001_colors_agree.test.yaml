cases:
  - name: one color, or the same one twice
    given:
      - {apiVersion: example.com/v1, kind: Widget, metadata: {name: old, namespace: shop}, spec: {colour: red}}
      - {apiVersion: example.com/v1, kind: Widget, metadata: {name: both, namespace: shop}, spec: {colour: red, color: red}}
      - {apiVersion: example.com/v1, kind: Widget, metadata: {name: bare, namespace: shop}}
  - name: two colors stop the upgrade
    given:
      - {apiVersion: example.com/v1, kind: Widget, metadata: {name: torn, namespace: shop}, spec: {colour: red, color: blue}}
    refused: spec.colour and spec.color differ
