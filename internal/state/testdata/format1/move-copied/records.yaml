---
apiVersion: v1
data:
  format: "1"
  holder: runner_nzqhausx
  migration.1: '{"name":"move","state":"running","phase":"post","scope":["move-copied"],"steps":[{"hash":"c19aaca98e5db4a3","verb":"move","target":"Widget"}],"attempts":1,"startedAt":"2026-12-26T09:09:35Z","tool":"devel"}'
  since: "2026-12-26T09:09:35Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:35Z"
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
    time: "2026-12-26T09:09:35Z"
  name: app-ledger
  namespace: move-copied
  uid: f7d0c009-315a-42bd-a9c7-244dbd5a7bfb
---
apiVersion: v1
data:
  format: MQ==
  record.gz: H4sIAAAAAAAA/+xUzW7bPBB8lzlT+WzJsiXePqAo0GuRpECbHNbi0iEqkYRIu00MvXtBKYmdnyI5NL00Ry7J4cxwd/ZwvdkYSy3kHuTNOffBOAsJ16oT/kmdb/mkcd1/uzkEvhurIPHFqA1HCHQcSVGk8ba1LlI0zoa0PL4bmTpIEAaBpufx0KnpOETqPCTyWb7M5nmWL09ntZzVslh8hYBOxMwN9wHy2wPApmWyW49LgQ1b7kdEyLlAS2tuw6QmQYcr59OzHVnasPpouFUJ7jVq9Xj49NozJKab54f6+Ty9ouWxB1o+ckHLpz7sh0FAywNTLUeu+2HaCJ6bqWxd5FQfq+aG785MYnpIbEx0PkDA+XsX8L/37TUEoun4d+4O4q0cOP61PU4m/jt58dwHXmCS9EBT5BDZ7h6JOvOKIv9FVSFS3B5r0NJfUXjmE14gHLbrnoPb9k167xb2BR2XApbG/Yb6NGlpFTyNEJ3bcdY4b1hB4A77IDqvZhDYGjXCL+q6memMdV5mi0Wts0qv8qykWtXrYkmqXqX5uGu6qeWSb4n52HNF2r4349YDfGZS10hG9OxbarhjG5+kiOUfb5Iir4qG9yx4z4J/KQv+2BifffoAiWI516v5qsrWVFbZQheUrZuiyuqqKlezui4bKjH8CgAA//+n71WlQwgAAA==
kind: Secret
metadata:
  creationTimestamp: "2026-12-26T09:09:35Z"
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
    time: "2026-12-26T09:09:36Z"
  name: app-intent-0
  namespace: move-copied
  uid: 1be813b2-e788-426e-a99b-88a0a1fcf433
type: Opaque
