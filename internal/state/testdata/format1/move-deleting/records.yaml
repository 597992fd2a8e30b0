---
apiVersion: v1
data:
  format: "1"
  holder: runner_dfcsqwd2
  migration.1: '{"name":"move","state":"running","phase":"post","scope":["move-deleting"],"steps":[{"hash":"c19aaca98e5db4a3","verb":"move","target":"Widget"}],"attempts":1,"startedAt":"2026-12-26T09:09:36Z","tool":"devel"}'
  since: "2026-12-26T09:09:36Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-26T09:09:36Z"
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
    time: "2026-12-26T09:09:36Z"
  name: app-ledger
  namespace: move-deleting
  uid: 32dc28c1-3237-4bab-850f-2a6bad080912
---
apiVersion: v1
data:
  format: MQ==
  record.gz: H4sIAAAAAAAA/+xUzW7bPBB8lz1T+awfyxZvH1AU6LVwXKBNDmtqqRCVSIKk3DqG3r2gFP8lKRKgSC/NkUtyODPcnT0YpxqlsQW+B7RqTc4ro4GDaesr+omdbelKmO6/bQoMvitdA4cvqm4oAIOOAtYYcLyttQkYlNE+Ls/vBsIOOCAMDISj8dBKdeQDdhY4ZLOsTNIsycrVrOKziuflV2AgIzF1T84D/3YBKFpC3Vu4ZdCQJjciAk8ZtLih1k9qIrS/MzY+26HGhuqPito6wr1GrRwPr3aWgMN0c32qr9P4iuTnHkj+yAXJn/qwHwYGkp+YSj5y3Q/ThrckprI2gWJ9rKp7OpyZxDjg0KhgrAcGxh5dgP+tbXfAIKiOfufuwN7KgfNf28PVxH/Lb577wBuYJF1oCuQD6e0jUde2xkB/UZUPGPpzDZLbO/TPfMILhH2/ceRN70R87wH2BR23DDSO+wJdnLS48hZHiM5sKamppaB0AwwO6CfZWVUAg17FYRXzKhXLRZYITGVSpKJOKol5UlSLxTwt8iXiJk7Ioe2mpovORe5j1+Vx+2jHgwvwmbDeQbTCkW1RUEc6PMkRTT/eJEdeFQ7vafCeBv9WGvzZIB9heHA9XQz29acPwKEus2VeFotkLlNMCpEVCcqsSkSZU5nN0yKVcxh+BQAA//+OWd1CVwgAAA==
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
  namespace: move-deleting
  uid: d74b2f12-287a-4896-b107-fffcdc969dd4
type: Opaque
