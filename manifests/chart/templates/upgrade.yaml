{{- /*
Printed by `upgrade manifests --format helm`. Print it again when a migration touches a kind in a new way: the
migrations are read at each render, but the RBAC rules are fixed here.

Values under `upgrade`, all optional: enabled, image, imagePullPolicy, imagePullSecrets, params, extraArgs, env,
timeoutSeconds, backoffLimit, hookWeight, resources, annotations, podAnnotations, podLabels, podSecurityContext,
nodeSelector, tolerations, affinity, priorityClassName.
*/ -}}
{{- $values := dict }}
{{- range $key, $value := .Values.upgrade | default dict }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $values $key $value }}
{{- end }}
{{- end }}
{{- if ne (toString $values.enabled) "false" }}
{{- $weight := int $values.hookWeight }}
{{- $timeout := dig "timeoutSeconds" 240 $values }}
{{- if and (kindIs "string" $timeout) (not (regexMatch "^[0-9]+$" (toString $timeout))) }}
{{- fail "upgrade.timeoutSeconds must be a number of seconds, as in 1740" }}
{{- end }}
{{- $timeout = int $timeout }}
{{- $image := $values.image | default "localhost/upgrade:dev" }}
{{- if not (kindIs "string" $image) }}
{{- fail "upgrade.image must be one string, as in NAME:TAG" }}
{{- end }}
{{- $params := dict "namespace" .Release.Namespace }}
{{- range $key, $value := $values.params }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $params $key (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
{{- end }}
{{- $cases := "" }}
{{- range $path, $_ := .Files.Glob "migrations/*.test.*" }}
{{- $cases = print $cases ($.Files.Get $path) }}
{{- end }}
{{- $data := dict }}
{{- $binaryData := dict }}
{{- $size := 0 }}
{{- range $path, $_ := .Files.Glob "migrations/[0-9]*" }}
{{- $file := base $path }}
{{- $content := $.Files.Get $path }}
{{- $fixture := and (contains $file $cases) (or (not (contains "steps" $content)) (regexMatch `(?m)^(apiVersion|kind):` $content)) }}
{{- if and (regexMatch `(?i)\.ya?ml$` $file) (not (regexMatch `(?i)\.test\.ya?ml$` $file)) (not $fixture) }}
{{- $size = add $size (len $content) }}
{{- if regexMatch `[\x00-\x08\x0b-\x1f\x7f-\x9f\x{2028}\x{2029}\x{feff}\x{fffd}-\x{ffff}]` $content }}
{{- $_ := set $binaryData $file (b64enc $content) }}
{{- else }}
{{- $_ := set $data $file $content }}
{{- end }}
{{- end }}
{{- end }}
{{- /* As in a folder, a file that may have been meant as a migration is never passed over. */}}
{{- $taken := concat (keys $data) (keys $binaryData) | join "/" }}
{{- range $path, $_ := .Files.Glob "migrations/*" }}
{{- $file := base $path }}
{{- $number := regexFind `^[0-9]+_` $file }}
{{- $unnumbered := and (regexMatch `(?i)^[^0-9.].*\.ya?ml$` $file) (not (regexMatch `(?i)\.test\.ya?ml$|^kustomization\.` $file)) }}
{{- $misspelt := and $number (not (regexMatch `(?i)\.(ya?ml|md|go)$` $file)) (not (regexMatch (print "(^|/)" $number) $taken)) }}
{{- if and (or $unnumbered $misspelt) (not (contains $file $cases)) }}
{{- fail (print $path " is not named like 0007_replicas.yaml. Rename it, or move it out of the folder") }}
{{- end }}
{{- end }}
{{- if not (or $data $binaryData) }}
{{- fail "the chart's folder migrations has no migrations. Put them there, and check .helmignore" }}
{{- end }}
{{- if gt $size 1048576 }}
{{- fail "the migrations are too large for a ConfigMap, which holds 1 MiB. Copy them into an image, and use `upgrade manifests --image-dir`" }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widgets-upgrade-pre
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: {{ sub $weight 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ toJson (print "widgets-upgrade-pre:" .Release.Namespace) }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: {{ sub $weight 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation
rules:
  - apiGroups: [example.com]
    resources: [widgets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ toJson (print "widgets-upgrade-pre:" .Release.Namespace) }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: {{ sub $weight 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ toJson (print "widgets-upgrade-pre:" .Release.Namespace) }}
subjects:
  - kind: ServiceAccount
    name: widgets-upgrade-pre
    namespace: {{ toJson .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: widgets-upgrade-pre
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: {{ sub $weight 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation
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
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: {{ sub $weight 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: widgets-upgrade-pre
subjects:
  - kind: ServiceAccount
    name: widgets-upgrade-pre
    namespace: {{ toJson .Release.Namespace }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: widgets-upgrade-pre
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: {{ sub $weight 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation
{{- range $key, $files := dict "data" $data "binaryData" $binaryData }}
{{- if $files }}
{{ $key }}:
  {{- range $file, $content := $files }}
  {{ toJson $file }}: {{ toJson $content }}
  {{- end }}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: widgets-upgrade-pre
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: {{ quote $weight }}
    # A failed Job stays, with its logs, until the next release replaces it.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
    {{- range $key, $value := $values.annotations }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
spec:
  backoffLimit: {{ int (dig "backoffLimit" 4 $values) }}
  {{- if $timeout }}
  # No retry outlives Helm's wait, to overlap a rollback.
  activeDeadlineSeconds: {{ add $timeout 50 }}
  {{- end }}
  podFailurePolicy:
    rules:
      # These need a person. Another try would end the same way.
      - action: FailJob
        onExitCodes: {containerName: upgrade, operator: In, values: [3, 4]}
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      {{- $labels := dict "app.kubernetes.io/name" "widgets-upgrade" "app.kubernetes.io/component" "migration" }}
      labels:
        {{- range $key, $value := mergeOverwrite $labels ($values.podLabels | default dict) }}
        {{ toJson $key }}: {{ toString $value | toJson }}
        {{- end }}
      {{- $annotations := dict "config.linkerd.io/proxy-admin-shutdown" "enabled" }}
      annotations:
        {{- range $key, $value := mergeOverwrite $annotations ($values.podAnnotations | default dict) }}
        {{ toJson $key }}: {{ toString $value | toJson }}
        {{- end }}
    spec:
      # A container that restarted in place would find its sidecar gone.
      restartPolicy: Never
      serviceAccountName: widgets-upgrade-pre
      # A Service whose name begins with "upgrade" would set UPGRADE_* variables.
      enableServiceLinks: false
      {{- range $key, $value := pick $values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ mergeOverwrite $security ($values.podSecurityContext | default dict) | toJson }}
      containers:
        - name: upgrade
          image: {{ toJson $image }}
          {{- with $values.imagePullPolicy }}
          imagePullPolicy: {{ toJson . }}
          {{- end }}
          args:
            - run
            - --name=widgets
            - --dir=/migrations
            - --phase=pre
            {{- if $timeout }}
            - --timeout={{ $timeout }}s
            {{- end }}
            {{- range $key, $value := $params }}
            - {{ print "--param=" $key "=" $value | replace "$" "$$" | toJson }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ toString . | toJson }}
            {{- end }}
          env:
            - name: JOB_NAME
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['job-name']"}}
            - name: JOB_UID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['controller-uid']"}}
            - name: GOMEMLIMIT
              {{- if $values.resources }}
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
              {{- else }}
              value: 400MiB
              {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with $values.resources }}
          resources: {{ toJson . }}
          {{- else }}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          {{- end }}
          securityContext:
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
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ toJson (print "widgets-upgrade:" .Release.Namespace) }}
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
  name: {{ toJson (print "widgets-upgrade:" .Release.Namespace) }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ toJson (print "widgets-upgrade:" .Release.Namespace) }}
subjects:
  - kind: ServiceAccount
    name: widgets-upgrade
    namespace: {{ toJson .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: widgets-upgrade
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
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
  namespace: {{ toJson .Release.Namespace }}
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
    namespace: {{ toJson .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ toJson (print "widgets-upgrade:" .Release.Namespace ":2") }}
  namespace: {{ toJson (get $params "namespace") }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [widget-operator]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ toJson (print "widgets-upgrade:" .Release.Namespace ":2") }}
  namespace: {{ toJson (get $params "namespace") }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ toJson (print "widgets-upgrade:" .Release.Namespace ":2") }}
subjects:
  - kind: ServiceAccount
    name: widgets-upgrade
    namespace: {{ toJson .Release.Namespace }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: widgets-upgrade
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
{{- range $key, $files := dict "data" $data "binaryData" $binaryData }}
{{- if $files }}
{{ $key }}:
  {{- range $file, $content := $files }}
  {{ toJson $file }}: {{ toJson $content }}
  {{- end }}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: widgets-upgrade
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-weight: {{ quote $weight }}
    # A failed Job stays, with its logs, until the next release replaces it.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
    {{- range $key, $value := $values.annotations }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
spec:
  backoffLimit: {{ int (dig "backoffLimit" 4 $values) }}
  {{- if $timeout }}
  # No retry outlives Helm's wait, to overlap a rollback.
  activeDeadlineSeconds: {{ add $timeout 50 }}
  {{- end }}
  podFailurePolicy:
    rules:
      # These need a person. Another try would end the same way.
      - action: FailJob
        onExitCodes: {containerName: upgrade, operator: In, values: [3, 4]}
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      {{- $labels := dict "app.kubernetes.io/name" "widgets-upgrade" "app.kubernetes.io/component" "migration" }}
      labels:
        {{- range $key, $value := mergeOverwrite $labels ($values.podLabels | default dict) }}
        {{ toJson $key }}: {{ toString $value | toJson }}
        {{- end }}
      {{- $annotations := dict "config.linkerd.io/proxy-admin-shutdown" "enabled" }}
      annotations:
        {{- range $key, $value := mergeOverwrite $annotations ($values.podAnnotations | default dict) }}
        {{ toJson $key }}: {{ toString $value | toJson }}
        {{- end }}
    spec:
      # A container that restarted in place would find its sidecar gone.
      restartPolicy: Never
      serviceAccountName: widgets-upgrade
      # A Service whose name begins with "upgrade" would set UPGRADE_* variables.
      enableServiceLinks: false
      {{- range $key, $value := pick $values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ mergeOverwrite $security ($values.podSecurityContext | default dict) | toJson }}
      containers:
        - name: upgrade
          image: {{ toJson $image }}
          {{- with $values.imagePullPolicy }}
          imagePullPolicy: {{ toJson . }}
          {{- end }}
          args:
            - run
            - --name=widgets
            - --dir=/migrations
            - --wait-for=deployment/widget-webhook
            {{- if $timeout }}
            - --timeout={{ $timeout }}s
            {{- end }}
            {{- range $key, $value := $params }}
            - {{ print "--param=" $key "=" $value | replace "$" "$$" | toJson }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ toString . | toJson }}
            {{- end }}
          env:
            - name: JOB_NAME
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['job-name']"}}
            - name: JOB_UID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['controller-uid']"}}
            - name: GOMEMLIMIT
              {{- if $values.resources }}
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
              {{- else }}
              value: 400MiB
              {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with $values.resources }}
          resources: {{ toJson . }}
          {{- else }}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          {{- end }}
          securityContext:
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
{{- end }}
