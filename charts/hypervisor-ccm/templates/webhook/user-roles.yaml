{{- if include "hypervisor.serves" (list . "webhook") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "hypervisor.name" . }}-policy-view
  labels:
    {{- include "hypervisor.labels" (list . "policy") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [lb.hypervisor.io]
    resources: [annotationpolicies]
    verbs: [get, list, watch]
---
# Whoever has this role decides what is admitted in every namespace, so it is not part of `edit` or `admin`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "hypervisor.name" . }}-policy-edit
  labels: {{- include "hypervisor.labels" (list . "policy") | nindent 4 }}
rules:
  - apiGroups: [lb.hypervisor.io]
    resources: [annotationpolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
