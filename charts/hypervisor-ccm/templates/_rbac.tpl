{{/* A role and its binding to a ServiceAccount of the release: cluster-wide, unless `namespace` is given. */}}
{{- define "hypervisor.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $account := printf "%s-%s" (include "hypervisor.name" .root) .component -}}
{{- $name := print $account (.suffix | default "") -}}
{{- range $object := list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "hypervisor.labels" (list $.root $.component) | nindent 4 }}
{{- if eq $object $kind }}
rules: {{- include $.rules $.root | trim | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
