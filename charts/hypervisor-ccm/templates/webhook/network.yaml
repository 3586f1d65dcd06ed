{{- $webhook := list . "webhook" }}
{{- if include "hypervisor.runs" $webhook }}
{{- $own := .Values.webhook }}
apiVersion: v1
kind: Service
metadata:
  {{- include "hypervisor.metadata" $webhook | nindent 2 }}
  {{- with $own.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $own.service.type }}
  selector: {{- include "hypervisor.selector" $webhook | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https, protocol: TCP{{ with $own.service.nodePort }}, nodePort: {{ . }}{{ end }}}
{{- if $own.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "hypervisor.metadata" $webhook | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "hypervisor.selector" $webhook | nindent 6 }}
  policyTypes: [Ingress{{ if $own.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $peers := dict "https" $own.networkPolicy.admissionFrom "http" $own.networkPolicy.metricsFrom }}
    - ports:
        - {port: {{ $port }}, protocol: TCP}
      {{- with $peers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with $own.networkPolicy.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
