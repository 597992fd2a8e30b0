---
apiVersion: v1
data:
  format: "1"
  holder: runner_44a5pgrq
  migration.1: '{"name":"move","state":"running","phase":"post","scope":["move-killed"],"steps":[{"hash":"c19aaca98e5db4a3","verb":"move","target":"Widget"}],"attempts":1,"startedAt":"2026-12-30T06:59:43Z","tool":"devel"}'
  since: "2026-12-30T06:59:43Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T06:59:43Z"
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
    time: "2026-12-30T06:59:43Z"
  name: app-ledger
  namespace: move-killed
  uid: 33b58765-bfd6-410e-a42c-e0ac3c8200f8
---
apiVersion: v1
data:
  format: MQ==
  record.gz: H4sIAAAAAAAA/+xUy27bMBD8lzlTqfWoZfNWtCjQa5GkQJscVuLKIUKRhEi7TQz/e0EpDztJkQBFemmOXJKzM0PubOEGvdKWDOQW5PUpD0E7Cwln1BH/ot4bPmpd/26TQ+BSWwWJb1qtOEKg50iKIo23rXWRonY2pOX+3cjUQ4KwE2gHHg8d655DpN5DopgV8ywvsmJ+PFvK2VKW8+8Q6BIxfc1DgPxxANgaJrv2OBdYseVhRITMBQw1bMKkJkGHC+dT254srVh91mxUgnuJ2m48fHzlGRLTzdP7+mmeunRy34NOPnChk4992O52Ap28Z9rJket2N20Ez+1Uti5yqo9Vfc23ZyYxAyRWOjofIOD8nQv44L25gkDUPf/J3Z14LQf2X22Lo4n/Rp499YBnmCQdaIocItvNA1EnXlHkf6gqRIrrfQ2d9BcUnniEZwiHdTNwcOuhTf1uYJ/RcS5gadyP2hhMq+BphOjdhrNLbQwrCNxi34su8hICa51Glequqt8XdcY1lVnVtJQ1i6rL8rzmsqur2XyxSPNx++mmL5d8S8zHP1em7TszbjzAVyZ1hWTEwN5Qyz3b+ChFLP98lRR5UTS8ZcFbFvxPWfB3Y6zYcNR2BRmHNR+M9cmXT5CoaypUNZ9ldVWUWcXtMluqhrIll7OmKRatKpNzU4+PzmtWE9budwAAAP//3K/MvWcIAAA=
kind: Secret
metadata:
  creationTimestamp: "2026-12-30T06:59:44Z"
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
    time: "2026-12-30T06:59:44Z"
  name: app-intent-0
  namespace: move-killed
  uid: 682a5608-107c-42b2-a46b-dd3b4fc9a9ea
type: Opaque
