{{/* Names and labels. A template that takes a list takes the root context and a component. */}}

{{- define "hypervisor.name" -}}
{{ .Values.fullnameOverride | default "hypervisor-ccm" }}
{{- end }}

{{- define "hypervisor.selector" -}}
app.kubernetes.io/name: hypervisor-ccm
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "hypervisor.labels" -}}
{{- $ := first . -}}
{{ include "hypervisor.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | replace "+" "_" | trunc 63 | trimAll "-_." | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_." }}
{{- with $.Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The metadata of a namespaced object that is named after its component. */}}
{{- define "hypervisor.metadata" -}}
name: {{ include "hypervisor.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "hypervisor.labels" . | nindent 2 }}
{{- end }}

{{/* Not empty if this release runs pods for a cluster other than its own. */}}
{{- define "hypervisor.hosting" -}}
{{ or .Values.hosted.controllerKubeconfigSecret .Values.hosted.webhookKubeconfigSecret }}
{{- end }}

{{/* Not empty if this release runs the component's pods. */}}
{{- define "hypervisor.runs" -}}
{{- $values := (first .).Values -}}
{{ if and (get $values (last .)).enabled (not $values.hosted.served) }}true{{ end }}
{{- end }}

{{/* Not empty if the component serves the cluster of this release. */}}
{{- define "hypervisor.serves" -}}
{{ if and (get (first .).Values (last .)).enabled (not (include "hypervisor.hosting" (first .))) }}true{{ end }}
{{- end }}

{{- define "hypervisor.exposesMetrics" -}}
{{ if or .Values.metrics.enabled .Values.metrics.serviceMonitor.enabled }}true{{ end }}
{{- end }}

{{/* The Secret that holds the webhook's certificate, whoever makes it. */}}
{{- define "hypervisor.tlsSecret" -}}
{{- $tls := .Values.webhook.tls -}}
{{- if eq $tls.source "secret" }}{{ $tls.secretName }}
{{- else }}{{ include "hypervisor.name" . }}-webhook-{{ eq $tls.source "self" | ternary "tls" "cert-manager" }}
{{- end }}
{{- end }}

{{- define "hypervisor.stateNamespace" -}}
{{ .Values.webhook.stateNamespace | default (print (include "hypervisor.name" .) "-state") }}
{{- end }}

{{/* The files that say whom the webhook trusts, as a YAML map by name. Empty if there is none. */}}
{{- define "hypervisor.trustFiles" -}}
{{- $files := dict -}}
{{- range $name, $key := (.Values.webhook.trust | default dict).keys }}
  {{- $stem := kindIs "string" $name | ternary (toString $name) (print "key-" $name) }}
  {{- $_ := set $files (print (trimSuffix ".pub" $stem) ".pub") $key }}
{{- end }}
{{- with .Values.webhook.tls.clientCA }}{{ $_ := set $files "client-ca.crt" . }}{{ end }}
{{- with $files }}{{ toYaml . }}{{ end }}
{{- end }}
