{{- if and .Values.metrics.prometheusRule.enabled (not .Values.hosted.served) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "hypervisor.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.metrics.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    {{- range $component := list "controller" "webhook" }}
    {{- if include "hypervisor.runs" (list $ $component) }}
    {{- $name := printf "%s-%s" (include "hypervisor.name" $) $component }}
    {{- $pods := printf "job=\"%s-metrics\",namespace=%q" $name $.Release.Namespace }}
    - name: {{ $name }}
      rules: {{- $.Files.Get (printf "alerts/%s.yaml" $component) | replace "PODS" $pods | fromYamlArray | toYaml | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}
