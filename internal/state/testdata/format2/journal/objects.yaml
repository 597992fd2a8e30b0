---
apiVersion: new.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-30T04:22:18Z"
  generation: 1
  managedFields:
  - apiVersion: new.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:color: {}
        f:size: {}
    manager: gitops
    operation: Apply
    time: "2026-12-30T04:22:17Z"
  - apiVersion: new.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: testenv
    operation: Update
    subresource: status
    time: "2026-12-30T04:22:17Z"
  name: cart
  namespace: journal
  uid: 2d0e6543-d1dd-46d3-944c-1397d7d33f79
spec:
  color: old
  size: 4
status:
  phase: Ready
---
apiVersion: v1
data:
  k: v
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T04:22:17Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:k: {}
      f:metadata:
        f:ownerReferences:
          k:{"uid":"2d0e6543-d1dd-46d3-944c-1397d7d33f79"}: {}
    manager: operator
    operation: Apply
    time: "2026-12-30T04:22:17Z"
  name: child
  namespace: journal
  ownerReferences:
  - apiVersion: new.example.com/v1
    controller: true
    kind: Widget
    name: cart
    uid: 2d0e6543-d1dd-46d3-944c-1397d7d33f79
  uid: d21ba514-0e3f-48d1-9e37-7a570d4151a3
---
apiVersion: v1
data:
  mode: new
immutable: true
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T04:22:18Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:mode: {}
      f:immutable: {}
    manager: gitops
    operation: Apply
    time: "2026-12-30T04:22:17Z"
  name: frozen
  namespace: journal
  uid: 3acdedbd-37c6-4f62-9521-19cbba90bbaa
---
apiVersion: v1
data:
  k: v
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T04:22:18Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:k: {}
    manager: upgrade
    operation: Update
    time: "2026-12-30T04:22:18Z"
  name: made
  namespace: journal
  uid: 40c4643e-6d17-4bd1-af7e-c8aac5421d71
