---
apiVersion: new.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-30T04:22:24Z"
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
    time: "2026-12-30T04:22:23Z"
  - apiVersion: new.example.com/v1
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
  uid: 14193fae-3d28-41fe-815e-c02e1f9c9d14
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
  creationTimestamp: "2026-12-30T04:22:23Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:k: {}
      f:metadata:
        f:ownerReferences:
          k:{"uid":"14193fae-3d28-41fe-815e-c02e1f9c9d14"}: {}
    manager: operator
    operation: Apply
    time: "2026-12-30T04:22:23Z"
  name: child
  namespace: saved
  ownerReferences:
  - apiVersion: new.example.com/v1
    controller: true
    kind: Widget
    name: cart
    uid: 14193fae-3d28-41fe-815e-c02e1f9c9d14
  uid: 8d894d0b-e076-4b90-a339-ff005c0ee553
---
apiVersion: v1
data:
  mode: new
immutable: true
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T04:22:24Z"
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
  uid: 439e4417-dc20-4e6e-bc38-76c036397010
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
        .: {}
        f:k: {}
    manager: upgrade
    operation: Update
    time: "2026-12-30T04:22:23Z"
  name: made
  namespace: saved
  uid: 72b79008-51ac-4641-b9e6-e5177c3c7189
