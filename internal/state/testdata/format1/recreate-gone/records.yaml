---
apiVersion: v1
data:
  format: "1"
  holder: runner_xqjag55y
  migration.1: '{"name":"recreate","state":"running","phase":"post","scope":["recreate-gone"],"steps":[{"hash":"0a2f7c08f33844e9","verb":"recreate","target":"Widget"}],"attempts":1,"startedAt":"2026-12-26T09:09:39Z","tool":"devel"}'
  since: "2026-12-26T09:09:39Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:39Z"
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
    time: "2026-12-26T09:09:39Z"
  name: app-ledger
  namespace: recreate-gone
  uid: 02f3f135-e368-46b4-a561-971de3d58d90
---
apiVersion: v1
data:
  format: MQ==
  record.gz: H4sIAAAAAAAA/+xUy27bMBD8lzlTqSy7QsxbL/2AInWBNjmsxJVCVCIJknLrGPr3glIcO48ivjSX5sglOTsz5Owe1utWG+og9yCnN+yDtgYStlMX/Jt61/FFbfsP2wUEfmqjIPFNq5YjBHqOpCjSdNsYGylqa0Jant6NTD0kCKNA7Xk6dKV7DpF6B4kiL8psUWRFeZWvZb6Wy8vvEGgSMX3HPkD+eARYd0xmcLgRaNmwnxAhFwIdVdyFWU2CDrfWpbY9GWpZfdbcqQR3jtpmOny1cwyJ+ebmWN8sUpdGnnrQyCcuNPK5D/txFGjkkWkjJ677cd4Ijuu5bGzkVJ+q+o4PZ2YxHhKtjtYFCFj34AI+OdftIBB1z39zdxT/yoHTV9vjYua/ldcvPeA1ZkmPNEUOkc32iaivTlHkN1QVIsXhVEMj3S2FFx7hFcJhqDwHO/g69buHfUXHjYChab8mn5KWVsHRBOF5ChFnrTWpwQH9KHtZlBAYdArrquDVslzUWbVu8mxVVmVWVYqyy2aVq3V9ma8/qpSQw7ebP11yLnGfft0ybT/Yce8CvjCpHZIVnl1HNfds4pvNkbOGw/s0eJ8G/9c0eB5kw7/ODrLijqM2LWT0A49/AgAA///myEmBHwgAAA==
kind: Secret
metadata:
  creationTimestamp: "2026-12-26T09:09:39Z"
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
    time: "2026-12-26T09:09:39Z"
  name: app-intent-0
  namespace: recreate-gone
  uid: 5a10abf5-7265-4b6c-ab7e-c0b10271e3c3
type: Opaque
