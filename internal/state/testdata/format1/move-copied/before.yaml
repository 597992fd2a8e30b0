---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  annotations:
    example.com/team: a
  creationTimestamp: "2026-12-26T09:09:34Z"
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
    time: "2026-12-26T09:09:34Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"example.com/cleanup": {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:34Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: testenv
    operation: Update
    subresource: status
    time: "2026-12-26T09:09:34Z"
  name: cart
  namespace: move-copied
  uid: 20499c0f-ef25-449f-8f72-5a9d9b36ad97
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
  creationTimestamp: "2026-12-26T09:09:34Z"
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
    time: "2026-12-26T09:09:34Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"example.com/cleanup": {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:34Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: testenv
    operation: Update
    subresource: status
    time: "2026-12-26T09:09:34Z"
  name: till
  namespace: move-copied
  uid: 94a232b1-a653-43cd-bb85-567d73cf496b
spec:
  note: old
  size: 3
status:
  phase: Ready
---
apiVersion: v1
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:34Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:ownerReferences:
          .: {}
          k:{"uid":"20499c0f-ef25-449f-8f72-5a9d9b36ad97"}: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:34Z"
  name: child
  namespace: move-copied
  ownerReferences:
  - apiVersion: old.example.com/v1
    controller: true
    kind: Widget
    name: cart
    uid: 20499c0f-ef25-449f-8f72-5a9d9b36ad97
  uid: 3a96e9ae-a69a-45a5-bfd8-8ac62001101e
