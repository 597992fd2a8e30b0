---
apiVersion: v1
data:
  format: "1"
  holder: runner_5nyqz4qp
  migration.1: '{"name":"tidy","state":"applied","phase":"post","scope":["backup"],"steps":[{"hash":"17882d9f65ec2875","verb":"edit","target":"Widget","done":true,"matched":1,"changed":1},{"hash":"0e9471b481751fd3","verb":"delete","target":"ConfigMap","done":true,"matched":1,"changed":1}],"attempts":1,"startedAt":"2026-12-26T09:09:33Z","finishedAt":"2026-12-26T09:09:33Z","tool":"devel"}'
  since: "2026-12-26T09:09:33Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:33Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:format: {}
        f:holder: {}
        f:migration.1: {}
        f:since: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:33Z"
  name: app-ledger
  namespace: backup
  uid: a0473617-c5f4-4de0-ae70-6e82dc17e229
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  creationTimestamp: "2026-12-26T09:09:33Z"
  managedFields:
  - apiVersion: coordination.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:acquireTime: {}
        f:leaseDurationSeconds: {}
        f:renewTime: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:33Z"
  name: app-lock
  namespace: backup
  uid: ebe1e72c-ad0a-4ae6-aa6b-3dbb913b2b24
spec:
  acquireTime: "2026-12-26T09:09:33.008718Z"
  leaseDurationSeconds: 15
  renewTime: "2026-12-26T09:09:33.008736Z"
