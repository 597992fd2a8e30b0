{{- /* The sample operator: its CRD and the webhook that converts it. upgrade.yaml is the part to copy. */ -}}
{{- $host := printf "widget-webhook.%s.svc" .Release.Namespace }}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace "widget-webhook").data }}
{{- if not $tls }}
{{- $new := genSelfSignedCert $host nil (list $host) 3650 }}
{{- $tls = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
{{- end }}
{{- /* The CRD is a template because Helm never upgrades crds/. Deleting it would delete every Widget, so it is kept. */}}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- $_ = set $crd.spec.conversion.webhook.clientConfig "caBundle" (get $tls "tls.crt") }}
{{- $_ = set $crd.spec.conversion.webhook.clientConfig.service "namespace" .Release.Namespace }}
{{ toYaml $crd }}
---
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
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: {{ quote .Values.webhook.image }}
          args:
            - --cert-dir=/tls
            {{- range .Values.webhook.faults }}
            - --fault={{ . }}
            {{- end }}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: 9443, path: /healthz}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: widget-webhook}}]
