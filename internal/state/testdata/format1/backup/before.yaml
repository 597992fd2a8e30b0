---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-26T09:09:31Z"
  generation: 1
  labels:
    app: shop
  managedFields:
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app: {}
      f:spec:
        .: {}
        f:note: {}
        f:paused: {}
        f:quota: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:31Z"
  name: cart
  namespace: backup
  uid: 1b7bb60e-3750-4cf7-a7f9-fee45c626da0
spec:
  note: "on"
  paused: false
  quota: 9007199254740993
---
apiVersion: v1
data:
  config.yaml: |
    a: 1
    ---
    b: 2
  mode: "010"
kind: ConfigMap
metadata:
  annotations:
    example.com/team: a
  creationTimestamp: "2026-12-26T09:09:31Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:config.yaml: {}
        f:mode: {}
      f:metadata:
        f:annotations:
          .: {}
          f:example.com/team: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:31Z"
  name: settings
  namespace: backup
  uid: 2bf7ddbf-56e9-4833-ae2a-800bed6b526e
