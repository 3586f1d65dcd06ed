{{- define "hypervisor.webhook.clusterRules" }}
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [lb.hypervisor.io]
  resources: [annotationpolicies]
  verbs: [list, watch]
- apiGroups: [lb.hypervisor.io]
  resources: [annotationpolicies/status]
  verbs: [update]
{{- if eq .Values.webhook.tls.source "self" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ include "hypervisor.name" . }}]
  verbs: [get, list, watch, patch]
{{- end }}
{{- end }}

{{- define "hypervisor.webhook.namespaceRules" }}
# Policy modules, and the last good copies that the first release kept here.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get]
# Which replicas are alive.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [hypervisor-webhook-replicas]
  verbs: [list, watch, create, patch]
{{- if eq .Values.webhook.tls.source "self" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "hypervisor.tlsSecret" . }}]
  verbs: [get, list, watch, update]
{{- end }}
{{- $pullSecrets := .Values.webhook.pullSecrets }}
{{- range .Values.policies }}
  {{- $pullSecrets = append $pullSecrets (dig "module" "oci" "pullSecret" "" (. | default dict)) }}
{{- end }}
{{- with compact $pullSecrets | uniq }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson . }}
  verbs: [get]
{{- end }}
{{- end }}

{{- define "hypervisor.webhook.stateRules" }}
# The last good copy of each policy.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, create, update]
{{- end }}

{{- define "hypervisor.webhook.leaseRules" }}
# The Lease tells which controller will act on a Service.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [cloud-controller-manager]
  verbs: [get, list, watch]
{{- end }}

{{- if include "hypervisor.serves" (list . "webhook") }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "hypervisor.metadata" (list . "webhook") | nindent 2 }}
{{- $to := dict "root" . "component" "webhook" }}
{{- include "hypervisor.grant" (merge (dict "rules" "hypervisor.webhook.clusterRules") $to) }}
{{- include "hypervisor.grant" (merge (dict "rules" "hypervisor.webhook.namespaceRules" "namespace" .Release.Namespace) $to) }}
{{- include "hypervisor.grant" (merge (dict "rules" "hypervisor.webhook.stateRules" "namespace" (include "hypervisor.stateNamespace" .) "suffix" "-state") $to) }}
{{- include "hypervisor.grant" (merge (dict "rules" "hypervisor.webhook.leaseRules" "namespace" "kube-system" "suffix" "-lease") $to) }}
{{- end }}
