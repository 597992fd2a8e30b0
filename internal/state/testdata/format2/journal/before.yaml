---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-30T04:22:17Z"
  generation: 1
  managedFields:
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:note: {}
        f:size: {}
    manager: gitops
    operation: Apply
    time: "2026-12-30T04:22:17Z"
  - apiVersion: old.example.com/v1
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
  uid: 21e0cd4e-cedf-40dc-b833-b311553f1b4d
spec:
  note: old
  size: 3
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
          k:{"uid":"21e0cd4e-cedf-40dc-b833-b311553f1b4d"}: {}
    manager: operator
    operation: Apply
    time: "2026-12-30T04:22:17Z"
  name: child
  namespace: journal
  ownerReferences:
  - apiVersion: old.example.com/v1
    controller: true
    kind: Widget
    name: cart
    uid: 21e0cd4e-cedf-40dc-b833-b311553f1b4d
  uid: d21ba514-0e3f-48d1-9e37-7a570d4151a3
---
apiVersion: v1
data:
  mode: old
immutable: true
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T04:22:17Z"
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
  uid: c61ce59d-fa47-4671-a7ea-b3203a1aeafa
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
    manager: gitops
    operation: Apply
    time: "2026-12-30T04:22:17Z"
  name: spare
  namespace: journal
  uid: ebdb96a9-45bc-43cd-a716-2eb67d60da1f
