{{- range $component := list "controller" "webhook" }}
{{- if and (include "hypervisor.exposesMetrics" $) (include "hypervisor.runs" (list $ $component)) }}
{{- $metrics := list $ (print $component "-metrics") }}
---
apiVersion: v1
kind: Service
metadata: {{- include "hypervisor.metadata" $metrics | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "hypervisor.selector" (list $ $component) | nindent 4 }}
  ports:
    - {name: http, port: {{ (get $.Values $component).httpPort }}, targetPort: http, protocol: TCP}
{{- with $.Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "hypervisor.metadata" $metrics | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "hypervisor.selector" $metrics | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
