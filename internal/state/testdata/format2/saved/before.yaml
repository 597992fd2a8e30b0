---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-30T04:22:23Z"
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
    time: "2026-12-30T04:22:23Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: testenv
    operation: Update
    subresource: status
    time: "2026-12-30T04:22:23Z"
  name: cart
  namespace: saved
  uid: cc706719-e863-4dfc-ade6-5b466ff93eea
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
  creationTimestamp: "2026-12-30T04:22:23Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:k: {}
      f:metadata:
        f:ownerReferences:
          k:{"uid":"cc706719-e863-4dfc-ade6-5b466ff93eea"}: {}
    manager: operator
    operation: Apply
    time: "2026-12-30T04:22:23Z"
  name: child
  namespace: saved
  ownerReferences:
  - apiVersion: old.example.com/v1
    controller: true
    kind: Widget
    name: cart
    uid: cc706719-e863-4dfc-ade6-5b466ff93eea
  uid: 8d894d0b-e076-4b90-a339-ff005c0ee553
---
apiVersion: v1
data:
  mode: old
immutable: true
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T04:22:23Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:mode: {}
      f:immutable: {}
    manager: gitops
    operation: Apply
    time: "2026-12-30T04:22:23Z"
  name: frozen
  namespace: saved
  uid: 00f97ba8-1e69-4e0c-9b19-998a6a9bc41e
---
apiVersion: v1
data:
  k: v
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T04:22:23Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:k: {}
    manager: gitops
    operation: Apply
    time: "2026-12-30T04:22:23Z"
  name: spare
  namespace: saved
  uid: e047356e-8d10-4f5d-8e45-64b4c02ca8f3
