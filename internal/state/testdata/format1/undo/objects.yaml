---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-26T09:09:29Z"
  generation: 3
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
        f:listeners:
          .: {}
          k:{"name":"admin"}:
            .: {}
            f:name: {}
            f:port: {}
          k:{"name":"web"}:
            .: {}
            f:name: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:29Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:color: {}
        f:listeners:
          k:{"name":"web"}:
            f:port: {}
        f:paused: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:31Z"
  name: cart
  namespace: undo
  uid: f17ad6a7-505b-44f8-8084-929ee5ccd9f0
spec:
  color: blue
  listeners:
  - name: web
    port: 80
  - name: admin
    port: 81
  paused: false
---
apiVersion: old.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-26T09:09:29Z"
  generation: 3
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
        f:listeners:
          .: {}
          k:{"name":"admin"}:
            .: {}
            f:name: {}
            f:port: {}
          k:{"name":"web"}:
            .: {}
            f:name: {}
    manager: testenv
    operation: Update
    time: "2026-12-26T09:09:29Z"
  - apiVersion: old.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:color: {}
        f:listeners:
          k:{"name":"web"}:
            f:port: {}
        f:paused: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:31Z"
  name: till
  namespace: undo
  uid: f1057511-a755-48b6-b64f-63bc8d25c7fc
spec:
  color: blue
  listeners:
  - name: web
    port: 80
  - name: admin
    port: 81
  paused: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  creationTimestamp: "2026-12-26T09:09:29Z"
  generation: 2
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:progressDeadlineSeconds: {}
        f:replicas: {}
        f:revisionHistoryLimit: {}
        f:selector: {}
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
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:strategy:
          f:rollingUpdate:
            .: {}
            f:maxSurge: {}
            f:maxUnavailable: {}
          f:type: {}
    manager: upgrade
    operation: Update
    time: "2026-12-26T09:09:31Z"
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
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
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
