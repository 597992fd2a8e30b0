---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-26T09:09:31Z"
  generation: 2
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
        f:paused: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:31Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:note: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:33Z"
  name: cart
  namespace: backup
  uid: 1b7bb60e-3750-4cf7-a7f9-fee45c626da0
spec:
  note: new
  paused: false
