---
apiVersion: v1
data:
  format: "1"
  holder: runner_xsagedkz
  migration.1: '{"name":"recreate","state":"running","phase":"post","scope":["recreate-deleting"],"steps":[{"hash":"0a2f7c08f33844e9","verb":"recreate","target":"Widget"}],"attempts":1,"startedAt":"2026-12-26T09:09:37Z","tool":"devel"}'
  since: "2026-12-26T09:09:37Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:37Z"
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
    time: "2026-12-26T09:09:37Z"
  name: app-ledger
  namespace: recreate-deleting
  uid: 090e49c3-1b53-42df-a0fe-b276168e6c18
---
apiVersion: v1
data:
  format: MQ==
  record.gz: H4sIAAAAAAAA/+xUy27bMBD8lzlTqS27fvDWSz+gcF2gTQ4baakQlUiCpNw6gv69oBQ/8ijiS3NpjlySszNDznawXlfaUA3ZgZzesg/aGkjYurzi39S4mq8K23zYTSHwU5sSEt90WXGEQMORSoo03DbGRorampCW53cjUwMJQi9QeB4ObXTDIVLjIJFP8kU2zbN8sZms5WQtZ8vvEFCJmL5nHyB/PAIsaibTOtwIVGzYD4iQU4GabrkOo5oEHe6sS20bMlRx+VlzXSa4S9Sq4fBm7xgS483tqb6dpi5Knnug5BMXlHzuQ9f3AkqemCo5cO36cSM4LsaysZFTfajqez6cGcV4SFQ6WhcgYN3RBXxyrt5DIOqG/+ZuL/6VA+ev1uFq5L+T1y894DVGSY80RQ6Rze6JqK+upMhvqCpEiu25BiXdHYUXHuEVwqG99Rxs64vU7wH2FR03AoaG/YJ8SlpaBUcDhOchRJyVXHPUpoLAocNJ+myaQ6DVKbA8z/PVgilbqNUim5c8z1az5TKbf1zP1HytJpyvU0oOX2/8eMm9xH/4ebO0fbTkwQl8YSr3SHZ4djUV3LCJbzZLLhoQ7xPhfSL8fxPheZgN/7o4zEcYGX3L/Z8AAAD//18RPH4nCAAA
kind: Secret
metadata:
  creationTimestamp: "2026-12-26T09:09:37Z"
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
    time: "2026-12-26T09:09:37Z"
  name: app-intent-0
  namespace: recreate-deleting
  uid: 3ad95176-4e9c-45fc-9411-5978a8229eb4
type: Opaque
