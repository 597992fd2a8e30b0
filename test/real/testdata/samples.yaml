# Objects at the old versions, with the fields that the conversions reshape. The projects' own samples have few of those.
apiVersion: metallb.io/v1beta1
kind: BGPPeer
metadata: {name: selective}
spec:
  myASN: 64500
  peerASN: 64501
  peerAddress: 192.0.2.1
  sourceAddress: 192.0.2.2
  holdTime: 90s
  ebgpMultiHop: false
  nodeSelectors:
    - matchLabels: {rack: a}
      matchExpressions: [{key: zone, operator: In, values: [east, west]}]
---
apiVersion: metallb.io/v1beta1
kind: BGPPeer
metadata: {name: distant}
spec: {myASN: 64500, peerASN: 64502, peerAddress: 192.0.2.3, ebgpMultiHop: true}
---
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata: {name: onward}
spec:
  route: {receiver: none, continue: true}
  receivers: [{name: none}]
---
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata: {name: nights}
spec:
  route:
    receiver: pager
    continue: false
    muteTimeIntervals: [nights]
    matchers:
      - {name: team, value: "shop|cart", regex: true}
      - {name: tier, value: web, regex: false}
      - {name: severity, value: info, matchType: "!="}
    routes:
      - receiver: chat
        matchers: [{name: severity, value: "warn.*", regex: true}]
  inhibitRules:
    - sourceMatch: [{name: severity, value: critical}]
      targetMatch: [{name: severity, value: warning}]
      equal: [alertname]
  muteTimeIntervals:
    - name: nights
      timeIntervals: [{times: [{startTime: "00:00", endTime: "06:00"}], weekdays: [saturday]}]
  receivers:
    - name: pager
      pagerdutyConfigs: [{routingKey: {name: pager, key: key, optional: false}, sendResolved: false}]
    - name: chat
      slackConfigs: [{apiURL: {name: chat, key: url}, channel: alerts}]
---
apiVersion: tekton.dev/v1beta1
kind: Task
metadata: {name: sized}
spec:
  stepTemplate:
    resources: {requests: {cpu: 500m}}
  steps:
    - name: build
      image: builder
      timeout: 90m
      resources: {limits: {memory: 1Gi}}
  sidecars:
    - name: cache
      image: cache
      resources: {requests: {memory: 64Mi}}
---
apiVersion: tekton.dev/v1beta1
kind: TaskRun
metadata: {name: overridden}
spec:
  taskRef: {name: sized}
  timeout: 90m
  stepOverrides: [{name: build, resources: {requests: {cpu: "2"}}}]
  sidecarOverrides: [{name: cache, resources: {requests: {cpu: "1"}}}]
---
apiVersion: tekton.dev/v1beta1
kind: Pipeline
metadata: {name: guarded}
spec:
  params: [{name: branch, default: main}]
  tasks:
    - name: build
      taskRef: {name: sized}
      timeout: 90m
      when: [{input: $(params.branch), operator: in, values: [main]}]
---
apiVersion: tekton.dev/v1beta1
kind: PipelineRun
metadata: {name: timed}
spec:
  pipelineRef: {name: guarded}
  timeout: 90m
  serviceAccountName: builder
  podTemplate:
    nodeSelector: {disk: fast, zone: east}
  taskRunSpecs:
    - pipelineTaskName: build
      taskServiceAccountName: pusher
      taskPodTemplate: {priorityClassName: high}
      stepOverrides: [{name: build, resources: {requests: {cpu: "2"}}}]
