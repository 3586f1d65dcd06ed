{{- /* Rules between values, which the schema could enforce but not explain. Renders nothing. */ -}}
{{- $panel := .Values.panel -}}
{{- $webhook := .Values.webhook -}}
{{- $hosted := .Values.hosted -}}
{{- $hosting := include "hypervisor.hosting" . -}}

{{- if not (or .Values.controller.enabled $webhook.enabled) }}
  {{- fail "controller.enabled and webhook.enabled are both false, so there is nothing to install" }}
{{- end }}
{{- if and $panel.token $panel.existingSecret }}
  {{- fail "set panel.token or panel.existingSecret, not both" }}
{{- end }}
{{- if and $panel.accountToken $panel.existingAccountSecret }}
  {{- fail "set panel.accountToken or panel.existingAccountSecret, not both" }}
{{- end }}
{{- if and .Values.policies (not $webhook.enabled) }}
  {{- fail "policies are run by the webhook: set webhook.enabled=true, or remove them" }}
{{- end }}
{{- $builtIns := (.Files.Get "catalogue.json" | fromJson).policies }}
{{- range $name, $spec := .Values.policies }}
  {{- if and (kindIs "map" $spec) (not $spec.module) (not $spec.rules) (not (has $name $builtIns)) }}
    {{- fail (printf "policies.%s has no module, and is none of the built-in policies (%s): correct its name, or set its rules or module" $name (join ", " $builtIns)) }}
  {{- end }}
  {{- if and (kindIs "map" $spec) $spec.rules (has $name $builtIns) }}
    {{- fail (printf "policies.%s has rules, which would replace that built-in policy: give them a policy of another name" $name) }}
  {{- end }}
{{- end }}
{{- include "hypervisor.checkDefaults" . }}
{{- $hasPanel := or $panel.url (include "hypervisor.baseConfigMap" .) }}

{{- if include "hypervisor.runs" (list . "controller") }}
  {{- if not $hasPanel }}
    {{- fail (printf "without panel.url the chart uses the stock controller's ConfigMap and Secret, which are in kube-system, and pods in the namespace %q cannot mount them. Install with --namespace kube-system and the default panel.existingConfigMap, or set panel.url, panel.clusterID, and panel.token or panel.existingSecret" .Release.Namespace) }}
  {{- end }}
  {{- if and $panel.url (not $panel.clusterID) }}
    {{- fail "panel.url is set, so panel.clusterID is needed too: the cluster's ID in the panel" }}
  {{- end }}
  {{- if not (include "hypervisor.tokenSecret" .) }}
    {{- fail (printf "the stock controller's token is in kube-system, and pods in the namespace %q cannot mount it: set panel.token or panel.existingSecret" .Release.Namespace) }}
  {{- end }}
  {{- if and $hosting (not $hosted.controllerKubeconfigSecret) }}
    {{- fail "the webhook serves another cluster, so the controller must too: set hosted.controllerKubeconfigSecret, or controller.enabled=false" }}
  {{- end }}
{{- end }}

{{- if include "hypervisor.runs" (list . "webhook") }}
  {{- if and $hosting (not $hosted.webhookKubeconfigSecret) }}
    {{- fail "the controller serves another cluster, so the webhook must too: set hosted.webhookKubeconfigSecret, or webhook.enabled=false" }}
  {{- end }}
  {{- if and (include "hypervisor.accountSecret" .) (not $hasPanel) }}
    {{- fail "an account token needs the panel's address: set panel.url" }}
  {{- end }}
  {{- if and (eq $webhook.tls.source "secret") (not $webhook.tls.secretName) }}
    {{- fail "webhook.tls.source is secret, so webhook.tls.secretName must name a kubernetes.io/tls Secret" }}
  {{- end }}
{{- end }}

{{- if and $webhook.service.nodePort (eq $webhook.service.type "ClusterIP") }}
  {{- fail "webhook.service.nodePort needs webhook.service.type=NodePort" }}
{{- end }}
{{- if and $webhook.tls.secretName (ne $webhook.tls.source "secret") }}
  {{- fail "webhook.tls.secretName is used only with webhook.tls.source=secret" }}
{{- end }}
{{- if and $webhook.tls.issuerRef (ne $webhook.tls.source "cert-manager") }}
  {{- fail "webhook.tls.issuerRef is used only with webhook.tls.source=cert-manager" }}
{{- end }}
{{- if and $webhook.tls.caBundle (eq $webhook.tls.source "self") }}
  {{- fail "with webhook.tls.source=self the webhook writes caBundle itself: remove webhook.tls.caBundle, or set webhook.tls.source=secret" }}
{{- end }}

{{- if and $webhook.tls.clientNames (not $webhook.tls.clientCA) }}
  {{- fail "webhook.tls.clientNames needs webhook.tls.clientCA, the CA that signs those certificates" }}
{{- end }}

{{- if $hosted.served }}
  {{- if $hosting }}
    {{- fail "hosted.served is for the served cluster's release and the kubeconfig Secrets for the hosting cluster's: set one or the other" }}
  {{- end }}
  {{- if and $webhook.enabled (not $webhook.url) }}
    {{- fail "with hosted.served the webhook runs in another cluster: set webhook.url to where this API server reaches it" }}
  {{- end }}
  {{- if and (eq $webhook.tls.source "cert-manager") (not $webhook.tls.caBundle) }}
    {{- fail "cert-manager cannot inject a CA from another cluster: set webhook.tls.caBundle" }}
  {{- end }}
{{- end }}
