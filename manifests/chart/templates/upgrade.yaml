{{- /*
Printed by `upgrade manifests --format helm`. Print it again when a migration touches a kind in a new way: the
migrations are read at each render, but the RBAC rules are fixed here.

Values under `upgrade`, all optional: enabled, image, imagePullPolicy, imagePullSecrets, params, extraArgs, env,
timeoutSeconds, backoffLimit, hookWeight, resources, labels, annotations, podAnnotations, podLabels, podSecurityContext,
nodeSelector, tolerations, affinity, priorityClassName. Without imagePullSecrets and labels, the chart's own are used.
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
{{- $own := dict }}
{{- range $key := list "global" "image" }}
{{- $value := index $.Values $key }}
{{- $_ := set $own $key (kindIs "map" $value | ternary $value dict) }}
{{- end }}
{{- $labels := dict }}
{{- range hasKey $values "labels" | ternary (list $values.labels) (list $own.global.commonLabels .Values.commonLabels) }}
{{- if kindIs "map" . }}
{{- $labels = mergeOverwrite $labels (omit . "app.kubernetes.io/name" "app.kubernetes.io/component") }}
{{- end }}
{{- end }}
{{- $pullSecrets := list }}
{{- range hasKey $values "imagePullSecrets" | ternary (list $values.imagePullSecrets) (list $own.global.imagePullSecrets .Values.imagePullSecrets $own.image.pullSecrets) }}
{{- range kindIs "slice" . | ternary . list }}
{{- $pullSecrets = append $pullSecrets (kindIs "string" . | ternary (dict "name" .) .) | uniq }}
{{- end }}
{{- end }}
{{- /* Values are merged over the defaults. A null takes one out, and a default gives way where it would contradict a value. */}}
{{- $given := $values.resources | default dict }}
{{- $resources := omit $given "requests" "limits" }}
{{- $defaults := dict "requests" (dict "cpu" "100m" "memory" "128Mi") "limits" (dict "cpu" "1" "memory" "512Mi") }}
{{- $units := dict "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $sizes := dict }}
{{- range $part, $merged := $defaults }}
{{- range $key, $value := get $given $part | default dict }}
{{- $_ := set $merged $key $value }}
{{- if kindIs "invalid" $value }}
{{- $_ := unset $merged $key }}
{{- end }}
{{- end }}
{{- range $key, $value := $merged }}
{{- $unit := regexFind "[A-Za-z]+$" (toString $value) }}
{{- $_ := set $sizes (print $part $key) (mulf (trimSuffix $unit (toString $value)) (get $units $unit | default 1)) }}
{{- end }}
{{- $_ := set $resources $part $merged }}
{{- end }}
{{- range $key, $limit := $resources.limits }}
{{- if and (hasKey $resources.requests $key) (gt (float64 (get $sizes (print "requests" $key))) (get $sizes (print "limits" $key))) }}
{{- if not (hasKey ($given.limits | default dict) $key) }}
{{- $_ := set $resources.limits $key (get $resources.requests $key) }}
{{- else if not (hasKey ($given.requests | default dict) $key) }}
{{- $_ := set $resources.requests $key $limit }}
{{- end }}
{{- end }}
{{- end }}
{{- $crds := "" }}
{{- range $path, $_ := .Files.Glob "crds/**" }}
{{- if regexMatch `(?i)\.(ya?ml|json)$` $path }}
{{- $crds = print $crds "\n---\n" ($.Files.Get $path | trimPrefix "\ufeff") }}
{{- end }}
{{- end }}
{{- if not $crds }}
{{- fail "the hook is to apply the chart's crds/, and that has no manifest. Put the CRDs there, or print this template without --apply-crds" }}
{{- end }}
{{- if gt (len $crds) 1048576 }}
{{- fail "the CRDs are too large for a ConfigMap, which holds 1 MiB. Copy them into the image, as crds/ in the folder of the migrations, and name that folder with `upgrade manifests --image-dir`" }}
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: {{ sub $weight 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation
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
    verbs: [create, get, patch]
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
  name: {{ toJson (print "widgets-upgrade-pre:" .Release.Namespace) }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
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
apiVersion: v1
kind: ConfigMap
metadata:
  name: widgets-upgrade-crds
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: {{ sub $weight 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation
    argocd.argoproj.io/sync-options: ServerSideApply=true
    kustomize.toolkit.fluxcd.io/substitute: disabled
data:
  crds.yaml: {{ toJson $crds }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: widgets-upgrade-pre
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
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
      {{- $podLabels := dict "app.kubernetes.io/name" "widgets-upgrade" "app.kubernetes.io/component" "migration" }}
      labels:
        {{- range $key, $value := mergeOverwrite $podLabels $labels ($values.podLabels | default dict) }}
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
      {{- with $pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $key, $value := pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- $security := dict "seccompProfile" (dict "type" "RuntimeDefault") }}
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
            - --apply-crds=/crds/crds.yaml
            - --plan-first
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
              {{- if ne (toString $resources.limits.memory) "512Mi" }}
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
              {{- else }}
              value: 400MiB
              {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson $resources }}
          securityContext:
            # Not on the pod, where it would stop a mesh's init container that runs as root.
            runAsNonRoot: {{ dig "runAsNonRoot" true $security | toJson }}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: podinfo, mountPath: /etc/podinfo, readOnly: true}
            - {name: migrations, mountPath: /migrations, readOnly: true}
            - {name: crds, mountPath: /crds, readOnly: true}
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
        - name: crds
          configMap:
            name: widgets-upgrade-crds
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widgets-upgrade
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
  annotations:
    # Argo CD compares no hook, and would not sync for a new image alone.
    upgrade.github.io/upgrade-image: {{ toJson $image }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ toJson (print "widgets-upgrade:" .Release.Namespace) }}
  labels:
    app.kubernetes.io/name: widgets-upgrade
    app.kubernetes.io/component: migration
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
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
    verbs: [create, get, patch]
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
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
    {{- range $key, $value := $labels }}
    {{ toJson $key }}: {{ toString $value | toJson }}
    {{- end }}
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
      {{- $podLabels := dict "app.kubernetes.io/name" "widgets-upgrade" "app.kubernetes.io/component" "migration" }}
      labels:
        {{- range $key, $value := mergeOverwrite $podLabels $labels ($values.podLabels | default dict) }}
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
      {{- with $pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $key, $value := pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- $security := dict "seccompProfile" (dict "type" "RuntimeDefault") }}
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
            - --apply-crds=/crds/crds.yaml
            - --plan-first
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
              {{- if ne (toString $resources.limits.memory) "512Mi" }}
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
              {{- else }}
              value: 400MiB
              {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson $resources }}
          securityContext:
            # Not on the pod, where it would stop a mesh's init container that runs as root.
            runAsNonRoot: {{ dig "runAsNonRoot" true $security | toJson }}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: podinfo, mountPath: /etc/podinfo, readOnly: true}
            - {name: migrations, mountPath: /migrations, readOnly: true}
            - {name: crds, mountPath: /crds, readOnly: true}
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
        - name: crds
          configMap:
            name: widgets-upgrade-crds
{{- end }}
