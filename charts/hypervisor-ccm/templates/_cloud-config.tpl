{{/* Where the cloud config and the tokens come from. */}}

{{/* The ConfigMap that the chart's settings are laid over, if any. The stock one exists only in kube-system. */}}
{{- define "hypervisor.baseConfigMap" -}}
{{- $name := .Values.panel.existingConfigMap -}}
{{- $reachable := or (eq .Release.Namespace "kube-system") (ne $name "cloud-controller-manager-config") -}}
{{ if and $reachable (not .Values.panel.url) }}{{ $name }}{{ end }}
{{- end }}

{{- define "hypervisor.tokenSecret" -}}
{{- if .Values.panel.token }}{{ include "hypervisor.name" . }}-token
{{- else if .Values.panel.existingSecret }}{{ .Values.panel.existingSecret }}
{{- else if eq .Release.Namespace "kube-system" }}cluster-controller-token
{{- end }}
{{- end }}

{{- define "hypervisor.accountSecret" -}}
{{- if .Values.panel.accountToken }}{{ include "hypervisor.name" . }}-account-token
{{- else }}{{ .Values.panel.existingAccountSecret }}
{{- end }}
{{- end }}

{{/* INI lines from a map. JSON keeps a large number from becoming 1e+06, and lets routing-rules be written as YAML. */}}
{{- define "hypervisor.iniKeys" -}}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{ $key }} = {{ kindIs "string" $value | ternary $value (toRawJson $value) | replace "\r" "" | trim | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "hypervisor.cloudConfig" -}}
{{- $panel := .Values.panel -}}
{{- $global := dict "token-path" "/etc/controller/token" -}}
{{- with $panel.url }}
  {{- $api := "/api/internal/cluster-controller/v1" }}
  {{- $_ := set $global "api-url" (print (trim . | trimAll "/" | trimSuffix $api) $api) }}
{{- end }}
{{- range $key, $value := dict
  "cluster-id" $panel.clusterID
  "region" $panel.region
  "zone" $panel.zone
  "address-family" $panel.addressFamily
  "annotation-prefix" $panel.annotationPrefix
  "ssl-no-verify" $panel.sslNoVerify
  "ca-file" (and $panel.caBundle "/etc/cloud-config/panel-ca.crt")
  "account-token-path" (and (include "hypervisor.accountSecret" .) "/etc/account/token") }}
  {{- if $value }}{{ $_ := set $global $key $value }}{{ end }}
{{- end -}}
[Global]
{{- include "hypervisor.iniKeys" $global }}
{{- with .Values.defaults }}

[LoadBalancer]
{{- include "hypervisor.iniKeys" . }}
{{- end }}
{{- range $name, $keys := .Values.classes }}

[LoadBalancerClass {{ quote $name }}]
{{- include "hypervisor.iniKeys" $keys }}
{{- end }}
{{- end }}
