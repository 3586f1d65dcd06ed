{{- if include "hypervisor.serves" (list . "webhook") }}
{{- range $name, $spec := .Values.policies }}
{{- if kindIs "map" $spec }}
---
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "hypervisor.labels" (list $ "policy") | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
