---
apiVersion: v1
data:
  format: "1"
  holder: runner_54jtfefx
  migration.1: '{"name":"old","state":"applied","by":"baseline","phase":"post","steps":[{"hash":"a1f464614f615643","verb":"edit","target":"Widget","done":true}],"tool":"devel"}'
  migration.2: '{"name":"color","state":"applied","phase":"post","scope":["resume"],"steps":[{"hash":"75e21758c0c0136f","verb":"edit","target":"Widget","done":true,"matched":2,"changed":2}],"attempts":1,"startedAt":"2026-12-26T09:09:26Z","finishedAt":"2026-12-26T09:09:27Z","tool":"devel"}'
  migration.3: '{"name":"undone","state":"undone","phase":"post","scope":["resume"],"undo":true,"steps":[{"hash":"ec777d1497f4485a","verb":"edit","target":"Widget","matched":2,"changed":2}],"attempts":1,"startedAt":"2026-12-26T09:09:27Z","finishedAt":"2026-12-26T09:09:28Z","tool":"devel"}'
  migration.4: '{"name":"note","state":"failed","phase":"post","params":{"note":"c2760b452589bd32"},"scope":["resume"],"steps":[{"hash":"c0bdacb00b1bed71","verb":"edit","target":"Widget","done":true,"matched":2,"changed":2},{"hash":"559addb595498f92","verb":"assert","target":"Widget","matched":2,"failed":1},{"hash":"7802d246267f43cd","verb":"edit","target":"Widget"}],"attempts":1,"startedAt":"2026-12-26T09:09:29Z","tool":"devel","error":"migrations/0004_note.yaml:5:
    assert Widget: Widget resume/till: assertion failed: it is too large"}'
  since: "2026-12-26T09:09:26Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:26Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:format: {}
        f:holder: {}
        f:migration.1: {}
        f:migration.2: {}
        f:migration.3: {}
        f:migration.4: {}
        f:since: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:29Z"
  name: app-ledger
  namespace: resume
  uid: c07e2fd8-bedd-49fb-9f15-6420f923bafd
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  creationTimestamp: "2026-12-26T09:09:26Z"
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
    time: "2026-12-26T09:09:29Z"
  name: app-lock
  namespace: resume
  uid: 468d18d7-4b15-48ac-b4e2-3dd6fc8224b8
spec:
  acquireTime: "2026-12-26T09:09:29.000069Z"
  leaseDurationSeconds: 15
  renewTime: "2026-12-26T09:09:29.000077Z"
