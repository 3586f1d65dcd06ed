{{- if and (include "hypervisor.serves" (list . "webhook")) (not .Values.webhook.stateNamespace) }}
# RBAC cannot limit a right to the names of last good copies, which are not known in advance. So they have a namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "hypervisor.stateNamespace" . }}
  labels: {{- include "hypervisor.labels" (list . "webhook") | nindent 4 }}
  annotations:
    # AnnotationPolicies outlive the release, and so must their copies.
    helm.sh/resource-policy: keep
{{- end }}
