{{- /* The sample operator: the webhook that converts its CRD, which is in crds/. upgrade.yaml is the part to copy. */ -}}
{{- $host := printf "widget-webhook.%s.svc" .Release.Namespace }}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace "widget-webhook").data }}
{{- if not $tls }}
{{- $new := genSelfSignedCert $host nil (list $host) 3650 }}
{{- $tls = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: widget-webhook
  namespace: {{ quote .Release.Namespace }}
type: kubernetes.io/tls
data: {{ toJson $tls }}
---
apiVersion: v1
kind: Service
metadata:
  name: widget-webhook
  namespace: {{ quote .Release.Namespace }}
spec:
  selector: {app.kubernetes.io/name: widget-webhook}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widget-webhook
  namespace: {{ quote .Release.Namespace }}
---
# crds/ is no template, so the webhook puts its namespace and its certificate into the CRD by itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widget-webhook:{{ .Release.Namespace }}
rules:
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [widgets.example.com], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widget-webhook:{{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "widget-webhook:{{ .Release.Namespace }}"}
subjects: [{kind: ServiceAccount, name: widget-webhook, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-webhook
  namespace: {{ quote .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: widget-webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: widget-webhook}
    spec:
      serviceAccountName: widget-webhook
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: {{ quote .Values.webhook.image }}
          args:
            - --cert-dir=/tls
            - --inject-namespace={{ .Release.Namespace }}
            {{- range .Values.webhook.faults }}
            - --fault={{ . }}
            {{- end }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {cpu: 500m, memory: 128Mi}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: 9443, path: /healthz}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: widget-webhook}}]
