{{- $webhook := list . "webhook" }}
{{- $enforces := eq (dig "mode" "Enforce" (.Values.policies.schema | default dict)) "Enforce" }}
{{- if and (include "hypervisor.runs" $webhook) (include "hypervisor.serves" $webhook) }}
{{- $name := print (include "hypervisor.name" .) "-webhook-test" }}
# Checks that the CRD is as new as the webhook. Then has the API server try a bad Service, as a dry run, and expects a
# refusal.
apiVersion: v1
kind: Pod
metadata:
  {{- include "hypervisor.metadata" (list . "webhook-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  {{- include "hypervisor.podSpec" $webhook | fromYaml | merge (dict "serviceAccountName" $name) | toYaml | nindent 2 }}
  containers:
    - name: self-test
      command: [hypervisor-webhook]
      args: [self-test, --namespace={{ .Release.Namespace }}{{ if not $enforces }}, --crd-only{{ end }}]
      {{- include "hypervisor.container" $webhook | nindent 6 }}
{{- /* A dry run takes the right to create, so that right lasts only as long as the test. */}}
{{- range $kind := $enforces | ternary (list "ServiceAccount" "Role" "RoleBinding") (list "ServiceAccount") }}
---
apiVersion: {{ eq $kind "ServiceAccount" | ternary "v1" "rbac.authorization.k8s.io/v1" }}
kind: {{ $kind }}
metadata:
  {{- include "hypervisor.metadata" (list $ "webhook-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- if eq $kind "Role" }}
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
{{- else if eq $kind "RoleBinding" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
