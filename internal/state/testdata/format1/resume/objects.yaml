---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-26T09:09:26Z"
  generation: 5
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
        f:size: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:26Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:color: {}
        f:note: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:29Z"
  name: cart
  namespace: resume
  uid: 9dc9859f-33b0-4a02-b09f-8f54c8410619
spec:
  color: red
  note: resumed
  size: 1
---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-26T09:09:26Z"
  generation: 5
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
        f:size: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:26Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:color: {}
        f:note: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:29Z"
  name: till
  namespace: resume
  uid: 8896490c-c6e0-457a-8915-1da93e1d4426
spec:
  color: red
  note: resumed
  size: 20
