---
# upgrade: {"uid":"cc706719-e863-4dfc-ade6-5b466ff93eea","size":49,"set":"app","setNamespace":"saved","managedFields":[{"apiVersion":"old.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:note":{},"f:size":{}}},"manager":"gitops","operation":"Apply","time":"2026-12-30T04:22:23Z"},{"apiVersion":"old.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:status":{".":{},"f:phase":{}}},"manager":"testenv","operation":"Update","subresource":"status","time":"2026-12-30T04:22:23Z"}]}
apiVersion: old.example.com/v1
kind: Widget
metadata:
  name: cart
  namespace: saved
spec:
  note: old
  size: 3
status:
  phase: Ready
---
# upgrade: {"uid":"e047356e-8d10-4f5d-8e45-64b4c02ca8f3","size":27,"deleted":true,"set":"app","setNamespace":"saved","managedFields":[{"apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:data":{"f:k":{}}},"manager":"gitops","operation":"Apply","time":"2026-12-30T04:22:23Z"}]}
apiVersion: v1
kind: ConfigMap
metadata:
  name: spare
  namespace: saved
data:
  k: v
---
# upgrade: {"uid":"00f97ba8-1e69-4e0c-9b19-998a6a9bc41e","size":35,"deleted":true,"replacement":{"apiVersion":"v1","kind":"ConfigMap"},"set":"app","setNamespace":"saved","managedFields":[{"apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:data":{"f:mode":{}},"f:immutable":{}},"manager":"gitops","operation":"Apply","time":"2026-12-30T04:22:23Z"}]}
apiVersion: v1
kind: ConfigMap
metadata:
  name: frozen
  namespace: saved
data:
  mode: old
immutable: true
---
# upgrade: {"uid":"8d894d0b-e076-4b90-a339-ff005c0ee553","size":100,"set":"app","setNamespace":"saved","managedFields":[{"apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:data":{"f:k":{}},"f:metadata":{"f:ownerReferences":{"k:{\"uid\":\"cc706719-e863-4dfc-ade6-5b466ff93eea\"}":{}}}},"manager":"operator","operation":"Apply","time":"2026-12-30T04:22:23Z"}]}
apiVersion: v1
kind: ConfigMap
metadata:
  name: child
  namespace: saved
  ownerReferences:
  - apiVersion: old.example.com/v1
    kind: Widget
    name: cart
    controller: true
    uid: cc706719-e863-4dfc-ade6-5b466ff93eea
data:
  k: v
