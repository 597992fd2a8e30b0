---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  annotations:
    example.com/team: a
  creationTimestamp: "2026-12-26T09:09:36Z"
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
    time: "2026-12-26T09:09:36Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers: {}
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
  namespace: move-deleting
  uid: c591c872-ca1f-41cd-9fa3-497751438aab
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
  namespace: move-deleting
  uid: e2848626-098f-4886-adc5-7ce1bf62f69c
spec:
  note: old
  size: 3
status:
  phase: Ready
---
apiVersion: new.example.com/v1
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
  - apiVersion: new.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:example.com/team: {}
        f:finalizers:
          .: {}
          v:"example.com/cleanup": {}
        f:labels:
          .: {}
          f:app: {}
      f:spec:
        .: {}
        f:note: {}
        f:size: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:37Z"
  - apiVersion: new.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: upgrade
    operation: Update
    subresource: status
    time: "2026-12-26T09:09:37Z"
  name: cart
  namespace: move-deleting
  uid: d6283647-5f1a-4c24-af29-c63e625141f5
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
        f:ownerReferences: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:36Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:ownerReferences:
          k:{"uid":"d6283647-5f1a-4c24-af29-c63e625141f5"}: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:37Z"
  name: child
  namespace: move-deleting
  ownerReferences:
  - apiVersion: new.example.com/v1
    controller: true
    kind: Widget
    name: cart
    uid: d6283647-5f1a-4c24-af29-c63e625141f5
  uid: 7593a2bc-3ead-4d03-82ce-32a6d727d42f
