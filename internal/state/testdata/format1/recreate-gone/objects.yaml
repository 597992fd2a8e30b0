---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  annotations:
    example.com/team: a
  creationTimestamp: "2026-12-26T09:09:38Z"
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
    time: "2026-12-26T09:09:38Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"example.com/cleanup": {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:38Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: testenv
    operation: Update
    subresource: status
    time: "2026-12-26T09:09:38Z"
  name: till
  namespace: recreate-gone
  uid: 0af15091-eef0-4503-9536-72d3fba5e3d9
spec:
  note: old
  size: 3
status:
  phase: Ready
---
apiVersion: v1
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:38Z"
  name: child
  namespace: recreate-gone
  uid: 09c5f665-86d0-4689-8b3a-233e1492f75f
