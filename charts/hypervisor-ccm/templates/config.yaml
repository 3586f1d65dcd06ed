{{- if not .Values.hosted.served }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "hypervisor.metadata" (list . "config") | nindent 2 }}
data:
  cloud-config: |
    {{- include "hypervisor.cloudConfig" . | nindent 4 }}
  {{- with .Values.panel.caBundle }}
  panel-ca.crt: {{ quote . }}
  {{- end }}
{{- range $name, $token := dict "token" .Values.panel.token "account-token" .Values.panel.accountToken }}
{{- if $token }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "hypervisor.metadata" (list $ $name) | nindent 2 }}
type: Opaque
data:
  token: {{ trim $token | b64enc | quote }}
{{- end }}
{{- end }}
{{- end }}
