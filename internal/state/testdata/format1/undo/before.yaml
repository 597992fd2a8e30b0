---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-26T09:09:29Z"
  generation: 1
  labels:
    app: shop
  managedFields:
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app: {}
      f:spec:
        .: {}
        f:colour: {}
        f:listeners:
          .: {}
          k:{"name":"admin"}:
            .: {}
            f:name: {}
            f:port: {}
          k:{"name":"web"}:
            .: {}
            f:name: {}
        f:paused: {}
        f:quota: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:29Z"
  name: cart
  namespace: undo
  uid: f17ad6a7-505b-44f8-8084-929ee5ccd9f0
spec:
  colour: red
  listeners:
  - name: web
  - name: admin
    port: 81
  paused: true
  quota: 9007199254740993
---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-26T09:09:29Z"
  generation: 1
  labels:
    app: shop
  managedFields:
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app: {}
      f:spec:
        .: {}
        f:colour: {}
        f:listeners:
          .: {}
          k:{"name":"admin"}:
            .: {}
            f:name: {}
            f:port: {}
          k:{"name":"web"}:
            .: {}
            f:name: {}
        f:paused: {}
        f:quota: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:29Z"
  name: till
  namespace: undo
  uid: f1057511-a755-48b6-b64f-63bc8d25c7fc
spec:
  colour: red
  listeners:
  - name: web
  - name: admin
    port: 81
  paused: true
  quota: 9007199254740993
---
apiVersion: apps/v1
kind: Deployment
metadata:
  creationTimestamp: "2026-12-26T09:09:29Z"
  generation: 1
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:progressDeadlineSeconds: {}
        f:replicas: {}
        f:revisionHistoryLimit: {}
        f:selector: {}
        f:strategy:
          f:type: {}
        f:template:
          f:metadata:
            f:labels:
              .: {}
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"web"}:
                .: {}
                f:image: {}
                f:imagePullPolicy: {}
                f:name: {}
                f:resources: {}
                f:terminationMessagePath: {}
                f:terminationMessagePolicy: {}
            f:dnsPolicy: {}
            f:restartPolicy: {}
            f:schedulerName: {}
            f:securityContext: {}
            f:terminationGracePeriodSeconds: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:29Z"
  name: web
  namespace: undo
  uid: 7a91c0f2-3f08-4e8e-b309-ac08384f1fe1
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: web
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - image: web
        imagePullPolicy: Always
        name: web
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
status: {}
