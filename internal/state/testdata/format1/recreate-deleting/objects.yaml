---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  annotations:
    example.com/team: a
  creationTimestamp: "2026-12-26T09:09:37Z"
  deletionGracePeriodSeconds: 0
  deletionTimestamp: "2026-12-26T09:09:37Z"
  finalizers:
  - upgrade.github.io/upgrade-replacing
  - orphan
  generation: 2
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
    time: "2026-12-26T09:09:37Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:37Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: testenv
    operation: Update
    subresource: status
    time: "2026-12-26T09:09:37Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          v:"upgrade.github.io/upgrade-replacing": {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:37Z"
  name: cart
  namespace: recreate-deleting
  uid: e42286ea-6f86-4de4-8377-4593f49f0e29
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
  creationTimestamp: "2026-12-26T09:09:37Z"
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
    time: "2026-12-26T09:09:37Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"example.com/cleanup": {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:37Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: testenv
    operation: Update
    subresource: status
    time: "2026-12-26T09:09:37Z"
  name: till
  namespace: recreate-deleting
  uid: dd5a4bb5-ad94-4ff0-8e79-0f09c672c418
spec:
  note: old
  size: 3
status:
  phase: Ready
---
apiVersion: v1
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:37Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:ownerReferences:
          .: {}
          k:{"uid":"e42286ea-6f86-4de4-8377-4593f49f0e29"}: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:37Z"
  name: child
  namespace: recreate-deleting
  ownerReferences:
  - apiVersion: old.example.com/v1
    controller: true
    kind: Widget
    name: cart
    uid: e42286ea-6f86-4de4-8377-4593f49f0e29
  uid: ecd7d7ee-160f-469f-8ce3-4684cb7405fe
