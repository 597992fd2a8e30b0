---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  annotations:
    example.com/team: a
  creationTimestamp: "2026-12-26T09:09:36Z"
  finalizers:
  - example.com/cleanup
  generation: 1
  labels:
    app: shop
  managedFields:
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:example.com/team: {}
        f:labels:
          f:app: {}
      f:spec:
        f:note: {}
        f:size: {}
    manager: gitops
    operation: Apply
    time: "2026-12-26T09:09:36Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"example.com/cleanup": {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:36Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: testenv
    operation: Update
    subresource: status
    time: "2026-12-26T09:09:36Z"
  name: cart
  namespace: move-killed
  uid: 09e943d8-38d8-411d-9366-64406a98687e
spec:
  note: old
  size: 3
status:
  phase: Ready
---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  annotations:
    example.com/team: a
  creationTimestamp: "2026-12-26T09:09:36Z"
  finalizers:
  - example.com/cleanup
  generation: 1
  labels:
    app: shop
  managedFields:
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:example.com/team: {}
        f:labels:
          f:app: {}
      f:spec:
        f:note: {}
        f:size: {}
    manager: gitops
    operation: Apply
    time: "2026-12-26T09:09:36Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"example.com/cleanup": {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:36Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: testenv
    operation: Update
    subresource: status
    time: "2026-12-26T09:09:36Z"
  name: till
  namespace: move-killed
  uid: a7f47527-e7a3-4bca-b84f-117e3f740688
spec:
  note: old
  size: 3
status:
  phase: Ready
---
apiVersion: v1
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:36Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:ownerReferences:
          .: {}
          k:{"uid":"09e943d8-38d8-411d-9366-64406a98687e"}: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:36Z"
  name: child
  namespace: move-killed
  ownerReferences:
  - apiVersion: old.example.com/v1
    controller: true
    kind: Widget
    name: cart
    uid: 09e943d8-38d8-411d-9366-64406a98687e
  uid: 4cd5e71d-341c-4823-b8dd-7c43fe4e4a60
