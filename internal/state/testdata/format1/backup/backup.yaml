---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  name: cart
  namespace: backup
  labels:
    app: shop
spec:
  note: "on"
  paused: false
  quota: 9007199254740993
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: backup
  annotations:
    example.com/team: a
data:
  config.yaml: |
    a: 1
    ---
    b: 2
  mode: "010"
