{{- if and (include "hypervisor.runs" (list . "webhook")) (include "hypervisor.trustFiles" .) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hypervisor.metadata" (list . "webhook-trust") | nindent 2 }}
data: {{- include "hypervisor.trustFiles" . | nindent 2 }}
{{- end }}
