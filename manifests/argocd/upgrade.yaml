# Printed by `upgrade manifests`. Print it again when a migration, a flag or the image changes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widgets-upgrade-pre
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/sync-wave: "-1"
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widgets-upgrade-pre:widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/sync-wave: "-1"
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
rules:
  - apiGroups: [example.com]
    resources: [widgets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widgets-upgrade-pre:widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/sync-wave: "-1"
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: widgets-upgrade-pre:widgets
subjects:
  - kind: ServiceAccount
    name: widgets-upgrade-pre
    namespace: widgets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: widgets-upgrade-pre
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/sync-wave: "-1"
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [widgets-ledger]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [widgets-lock]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: widgets-upgrade-pre
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/sync-wave: "-1"
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: widgets-upgrade-pre
subjects:
  - kind: ServiceAccount
    name: widgets-upgrade-pre
    namespace: widgets
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: widgets-upgrade-pre
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/sync-wave: "-1"
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
data:
  0001_colors_agree.yaml: |
    # Runs before the new release is applied, while stopping the upgrade still costs nothing.
    description: No Widget has two different colors
    phase: pre
    steps:
      - match: {apiVersion: [example.com/v2, example.com/v1], kind: Widget}
        assert:
          that: (.spec.colour // "") == "" or (.spec.color // "") == "" or .spec.colour == .spec.color
          message: spec.colour and spec.color differ. This release merges them, so remove one.
  0002_store_v2.yaml: |
    # After this, a later release can remove v1 from the CRD.
    description: Every Widget is stored as v2
    steps:
      - storage:
          crd: widgets.example.com
          version: v2
          # Whoever owned spec.size now owns spec.replicas, so server-side apply goes on pruning and conflicting.
          renamed: {.spec.size: .spec.replicas}
  0003_tidy_widgets.yaml: |
    description: Widgets have a color, a class and a port for every listener
    params: {port: "80"}
    steps:
      - match: {apiVersion: example.com/v2, kind: Widget}
        edit:
          - rename: {from: .spec.colour, to: .spec.color}
          # The default class changes in this release. Widgets that relied on the old one keep it.
          - default: {path: '.metadata.annotations["example.com/class"]', value: standard}
          # The new operator no longer removes this finalizer, so it would block deletion for ever.
          - remove: .metadata.finalizers[]? | select(. == "example.com/old")
          - jq: (.spec.listeners[]? | select(.port == null)).port = ($params.port | tonumber)
  0004_operator_config.yaml: |
    # The operator's settings are YAML inside a ConfigMap, which users edit and a new install may not have.
    description: The setting workers moves under controller
    params: {namespace: widgets}
    steps:
      - match:
          apiVersion: v1
          kind: ConfigMap
          namespace: ${namespace}
          name: widget-operator
          optional: true
          where: (.data["config.yaml"] // "{}" | fromyaml | .workers) != null
        edit:
          - jq: .data["config.yaml"] |= (fromyaml | .controller.workers = .workers | del(.workers) | toyaml)
---
apiVersion: batch/v1
kind: Job
metadata:
  name: widgets-upgrade-pre
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    argocd.argoproj.io/hook: PreSync
    # A failed Job stays, with its logs, until the next sync replaces it.
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation,HookSucceeded
spec:
  backoffLimit: 4
  podFailurePolicy:
    rules:
      # These need a person. Another try would end the same way.
      - action: FailJob
        onExitCodes: {containerName: upgrade, operator: In, values: [3, 4]}
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels:
        app.kubernetes.io/name: widgets-upgrade
        app.kubernetes.io/component: migration
      annotations:
        config.linkerd.io/proxy-admin-shutdown: enabled
    spec:
      # A container that restarted in place would find its sidecar gone.
      restartPolicy: Never
      serviceAccountName: widgets-upgrade-pre
      # A Service whose name begins with "upgrade" would set UPGRADE_* variables.
      enableServiceLinks: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: upgrade
          image: localhost/upgrade:dev
          args:
            - run
            - --name=widgets
            - --dir=/migrations
            - --plan-first
            - --phase=pre
          env:
            - name: JOB_NAME
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['job-name']"}}
            - name: JOB_UID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['controller-uid']"}}
            - name: GOMEMLIMIT
              value: 400MiB
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            # Not on the pod, where it would stop a mesh's init container that runs as root.
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: podinfo, mountPath: /etc/podinfo, readOnly: true}
            - {name: migrations, mountPath: /migrations, readOnly: true}
      volumes:
        # What a mesh's injector wrote on the pod tells which sidecar it has.
        - name: podinfo
          downwardAPI:
            items:
              - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
              - {path: labels, fieldRef: {fieldPath: metadata.labels}}
        - name: migrations
          configMap:
            name: widgets-upgrade-pre
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widgets-upgrade
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    # Argo CD compares no hook, and would not sync for a new image alone.
    upgrade.github.io/upgrade-image: localhost/upgrade:dev
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widgets-upgrade:widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [widgets.example.com]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    resourceNames: [widgets.example.com]
    verbs: [patch]
  - apiGroups: [example.com]
    resources: [widgets]
    verbs: [get, list, patch]
  - apiGroups: [example.com]
    resources: [widgets/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widgets-upgrade:widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: widgets-upgrade:widgets
subjects:
  - kind: ServiceAccount
    name: widgets-upgrade
    namespace: widgets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: widgets-upgrade
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [widget-operator]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [widgets-ledger]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [widget-webhook]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [widgets-lock]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: widgets-upgrade
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: widgets-upgrade
subjects:
  - kind: ServiceAccount
    name: widgets-upgrade
    namespace: widgets
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: widgets-upgrade
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
data:
  0001_colors_agree.yaml: |
    # Runs before the new release is applied, while stopping the upgrade still costs nothing.
    description: No Widget has two different colors
    phase: pre
    steps:
      - match: {apiVersion: [example.com/v2, example.com/v1], kind: Widget}
        assert:
          that: (.spec.colour // "") == "" or (.spec.color // "") == "" or .spec.colour == .spec.color
          message: spec.colour and spec.color differ. This release merges them, so remove one.
  0002_store_v2.yaml: |
    # After this, a later release can remove v1 from the CRD.
    description: Every Widget is stored as v2
    steps:
      - storage:
          crd: widgets.example.com
          version: v2
          # Whoever owned spec.size now owns spec.replicas, so server-side apply goes on pruning and conflicting.
          renamed: {.spec.size: .spec.replicas}
  0003_tidy_widgets.yaml: |
    description: Widgets have a color, a class and a port for every listener
    params: {port: "80"}
    steps:
      - match: {apiVersion: example.com/v2, kind: Widget}
        edit:
          - rename: {from: .spec.colour, to: .spec.color}
          # The default class changes in this release. Widgets that relied on the old one keep it.
          - default: {path: '.metadata.annotations["example.com/class"]', value: standard}
          # The new operator no longer removes this finalizer, so it would block deletion for ever.
          - remove: .metadata.finalizers[]? | select(. == "example.com/old")
          - jq: (.spec.listeners[]? | select(.port == null)).port = ($params.port | tonumber)
  0004_operator_config.yaml: |
    # The operator's settings are YAML inside a ConfigMap, which users edit and a new install may not have.
    description: The setting workers moves under controller
    params: {namespace: widgets}
    steps:
      - match:
          apiVersion: v1
          kind: ConfigMap
          namespace: ${namespace}
          name: widget-operator
          optional: true
          where: (.data["config.yaml"] // "{}" | fromyaml | .workers) != null
        edit:
          - jq: .data["config.yaml"] |= (fromyaml | .controller.workers = .workers | del(.workers) | toyaml)
---
apiVersion: batch/v1
kind: Job
metadata:
  name: widgets-upgrade
  namespace: widgets
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    argocd.argoproj.io/hook: PostSync
    # A failed Job stays, with its logs, until the next sync replaces it.
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation,HookSucceeded
spec:
  backoffLimit: 4
  podFailurePolicy:
    rules:
      # These need a person. Another try would end the same way.
      - action: FailJob
        onExitCodes: {containerName: upgrade, operator: In, values: [3, 4]}
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels:
        app.kubernetes.io/name: widgets-upgrade
        app.kubernetes.io/component: migration
      annotations:
        config.linkerd.io/proxy-admin-shutdown: enabled
    spec:
      # A container that restarted in place would find its sidecar gone.
      restartPolicy: Never
      serviceAccountName: widgets-upgrade
      # A Service whose name begins with "upgrade" would set UPGRADE_* variables.
      enableServiceLinks: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: upgrade
          image: localhost/upgrade:dev
          args:
            - run
            - --name=widgets
            - --dir=/migrations
            - --plan-first
            - --wait-for=deployment/widget-webhook
          env:
            - name: JOB_NAME
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['job-name']"}}
            - name: JOB_UID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['controller-uid']"}}
            - name: GOMEMLIMIT
              value: 400MiB
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            # Not on the pod, where it would stop a mesh's init container that runs as root.
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: podinfo, mountPath: /etc/podinfo, readOnly: true}
            - {name: migrations, mountPath: /migrations, readOnly: true}
      volumes:
        # What a mesh's injector wrote on the pod tells which sidecar it has.
        - name: podinfo
          downwardAPI:
            items:
              - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
              - {path: labels, fieldRef: {fieldPath: metadata.labels}}
        - name: migrations
          configMap:
            name: widgets-upgrade
