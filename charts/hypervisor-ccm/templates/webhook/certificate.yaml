{{- $webhook := list . "webhook" }}
{{- $tls := .Values.webhook.tls }}
{{- $name := print (include "hypervisor.name" .) "-webhook" }}

{{- if and (eq $tls.source "self") (include "hypervisor.serves" $webhook) }}
# The webhook fills this in. It is made here so that the webhook needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata: {{- include "hypervisor.metadata" (list . "webhook-tls") | nindent 2 }}
type: Opaque
{{- end }}

{{- if and (eq $tls.source "cert-manager") (include "hypervisor.runs" $webhook) }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "hypervisor.metadata" $webhook | nindent 2 }}
spec:
  secretName: {{ include "hypervisor.tlsSecret" . }}
  duration: {{ $tls.validity }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  {{- $host := regexReplaceAll ":[0-9]+$" (urlParse .Values.webhook.url).host "" | trimAll "[]" }}
  {{- $isAddress := regexMatch "^[0-9.]+$|:" $host }}
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
    {{- if and $host (not $isAddress) }}
    - {{ quote $host }}
    {{- end }}
  {{- if $isAddress }}
  ipAddresses: [{{ quote $host }}]
  {{- end }}
  issuerRef: {{- $tls.issuerRef | default (dict "kind" "Issuer" "name" (print $name "-ca")) | toYaml | nindent 4 }}
{{- if not $tls.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "hypervisor.metadata" (list . "webhook-root") | nindent 2 }}
spec:
  selfSigned: {}
---
# A CA that outlives the certificates, so that a renewal leaves caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "hypervisor.metadata" (list . "webhook-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "hypervisor.metadata" (list . "webhook-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
{{- end }}
