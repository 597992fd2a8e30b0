---
apiVersion: v1
data:
  format: "1"
  holder: runner_itz3t4ug
  migration.1: '{"name":"tidy","state":"applied","phase":"post","scope":["undo"],"undo":true,"steps":[{"hash":"ec6dc225967cd19f","verb":"edit","target":"Widget","done":true,"matched":2,"changed":2},{"hash":"e81ce2b75327be41","verb":"edit","target":"Widget","done":true,"matched":2,"changed":2},{"hash":"74de6686966891d8","verb":"edit","target":"Deployment","done":true,"matched":1,"changed":1}],"attempts":1,"startedAt":"2026-12-26T09:09:30Z","finishedAt":"2026-12-26T09:09:31Z","tool":"devel"}'
  since: "2026-12-26T09:09:30Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:30Z"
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
    time: "2026-12-26T09:09:31Z"
  name: app-ledger
  namespace: undo
  uid: 18ee4b3d-c9a4-42c5-bfa4-62ba44192f31
---
apiVersion: v1
data:
  format: MQ==
  record.gz: H4sIAAAAAAAA/3SPzU7rMBSE9/cxZu3kuiUhsR8EFlUXrn1CLZzY+KdFqvLuKKEgQcv2aOZ831yQMgVIzqCCfaKYrJ8g4Z2p6V2NwVGt/fj/tAHDq50MJJ6teaEMhkmNlILSBIkyGX89QUKruASKXfLDplPmUXVVy9tD1TRDX/W8byqxFUSt1kYMHAyDJWcS5O6CoPIREnUKpGvtnY/LazpDIpIBgzKGDGSOhWZ2J1+WgnfmuxBp9Kc/K86mTBPFtOP7OvjVfcX1/AeL4Wzz0U6Ql3vN6/gzHTDfMIIqaVVZtT6/rYxBuXSr9FZ8Vl9pwXm3EWLbNl3DhXj4vWc///sIAAD//yVh2AnJAQAAH4sIAAAAAAAA/3SPTW7CMBSE9z3GrJ3UgYQQH6RdIBaO/VKsOrbrH6iEuHsFhUotdPs03/tmjkiZAgRnkMG8UEzGOwh4q2v6lHOwVCs/P+8bMLwbpyHwavQbZTA4OVMKUhEEitP+eoJANtaCoZhzfmp413dNU8m+66p2Pa6qcdVO1Wo5qrVedKqfFBgmQ1YniM0RQeYdBOoUSNXKWx/Pr+kAgUgaDFJr0hA5FjqxB/lyBrzVP0Ck2e//RaxJmRzFtOHbOviYb7o1/+ViOJi8Mw7i+Ii8jj/QiNOdI8iSLlUutb6/XRyTtOm+0kfxWd7SA+d9MwyLru1bPgzLv3u2p6evAAAA//9CVg2syQEAAB+LCAAAAAAAAP8szsFKxDAUheG9j3HWaWylddr7ILoQF3dybzSYJiFpVRjm3SXg9vDB+W9ohxbQZMAlvGhtIScQchSrv7yXqNbl/fF7gsFXSALCa5APPWCQeNdW2CkIZ5L8P4HguHZwhu79dGF55suwjMt1mGe/Duu4zsP2tKkuzsnmRxj4oFEa6O2GwscnCLYVddblmCtMTwKhqvQb/QHhGk/F/f3+8BcAAP//PL7iysYAAAAfiwgAAAAAAAD/LI7NTsUgFAb3Psa3BhS9tM15EF0YF/wclEiBFKomTd/dNLnbySQzB/rgBtICtqVX3nqqBYSag+I/u7bMytf18UdD4DuVAMJbCp88IFDsyr1ZzyDsJdQ7AmGknCGwp8uP+snMRmtpZ2PkbXGTdNMtyunF+SU8Gz9HD4GYOIcOej/Q7PgCQfXGXvma6wZxLYGwcbgy/AuCyzvj/Dgf/gMAAP//7YqRt8YAAAAfiwgAAAAAAAD/dM69TuwwEAXg/j7GkW7nLPlZRNY1TwBaGkQxiSfBwnFGtrNLFOXdkaXdgoJyPs05MxtiYoGuFUjsG4doZw8NEokPlwoKX9YbaDyzuHmd2CcoeJo4CvUMjcWb+UbQuHIHhcXmyBOdqr4c6qIZyrY4cstF15SngvqybdrjUA2cDwyWnYnQ7xuE0ic0DlG4P8QUKPG4HtIqDIXZ5dIX7gNTyuD5mmF2zvrxLCbrrv5qCb/2bukNE32/LmHMv9eP/6EynD1dyDrq3J13BTKGDXQKCyvYSZy9j/vH/u8nAAD//w/kAkpIAQAA
kind: Secret
metadata:
  creationTimestamp: "2026-12-26T09:09:30Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:format: {}
        f:record.gz: {}
      f:type: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:31Z"
  name: app-journal-1-0
  namespace: undo
  uid: e53eb0f5-de9f-4120-988f-0d7b0d51b566
type: Opaque
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  creationTimestamp: "2026-12-26T09:09:30Z"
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
    time: "2026-12-26T09:09:30Z"
  name: app-lock
  namespace: undo
  uid: 827c5c12-46c3-45e6-ba42-e954b4f79c7a
spec:
  acquireTime: "2026-12-26T09:09:30.000105Z"
  leaseDurationSeconds: 15
  renewTime: "2026-12-26T09:09:30.000110Z"
