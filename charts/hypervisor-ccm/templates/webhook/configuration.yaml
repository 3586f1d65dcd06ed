{{- if include "hypervisor.serves" (list . "webhook") }}
{{- $own := .Values.webhook }}
{{- $name := include "hypervisor.name" . }}
{{- $class := toJson .Values.loadBalancerClass }}
{{- $prefix := .Values.panel.annotationPrefix | default "service.beta.kubernetes.io/managed-loadbalancer-" }}
{{- $failOpen := concat (list "kube-system" .Release.Namespace) $own.failOpenNamespaces | uniq }}
{{- $served := "(%[1]s.spec.type == 'LoadBalancer' && %[1]s.spec.?loadBalancerClass.orValue(%[2]s) == %[2]s)" }}
{{- /* The controller writes service-uid on every load balancer, so that key alone must not hold up an edit. */}}
{{- $annotated := printf "object.metadata.?annotations.orValue({}).exists(k, k != 'lb.hypervisor.io/service-uid' && (k.startsWith('lb.hypervisor.io/') || k.startsWith(%s)))" (toJson $prefix) }}
{{- /* The stored Service is ours, or has changed its type and still has the controller's record. */}}
{{- $hadLoadBalancer := printf "(%s || oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'lb.hypervisor.io/Applied'))" (printf $served "oldObject" $class) }}
{{- /* As in the policy, every value but a clear "false" protects. */}}
{{- $keys := list "lb.hypervisor.io/deletion-protection" (print $prefix "deletion-protection") | toJson }}
{{- $protected := printf "(%s && oldObject.metadata.?annotations.orValue({}).exists(k, k in %s && !oldObject.metadata.annotations[k].matches('(?i)^[[:space:]]*(false|no|off|0)[[:space:]]*$')))" $hadLoadBalancer $keys }}
{{- $ours := printf "%s || %s || (oldObject != null && %s)" (printf $served "object" $class) $annotated $protected }}
{{- $oursOrDeletion := printf "object == null ? %s : (%s)" ($own.allDeletions | default false | ternary $hadLoadBalancer $protected) $ours }}
{{- /* A Service that stops being ours, or whose class looks like ours, gets a warning but must never be held up. */}}
{{- $nearlyOurs := printf "!(%s) && ((oldObject != null && %s) || object.spec.?loadBalancerClass.orValue('').matches('(?i)hypervisor|haprox'))" $ours (printf $served "oldObject" $class) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "hypervisor.labels" (list . "webhook") | nindent 4 }}
  {{- if and (eq $own.tls.source "cert-manager") (not $own.tls.caBundle) }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-webhook
  {{- end }}
webhooks:
  {{- range list
    (dict "name" "services" "match" $oursOrDeletion "deletions" true "operator" "NotIn" "failurePolicy" $own.failurePolicy)
    (dict "name" "system-services" "match" $oursOrDeletion "deletions" true "operator" "In" "failurePolicy" "Ignore")
    (dict "name" "other-services" "match" $nearlyOurs "failurePolicy" "Ignore") }}
  - name: {{ .name }}.lb.hypervisor.io
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    failurePolicy: {{ .failurePolicy }}
    timeoutSeconds: {{ $own.timeoutSeconds }}
    clientConfig:
      {{- /* Even an empty caBundle would make Helm its owner, and the next upgrade a conflict. */}}
      {{- with $own.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
      {{- with $own.url }}
      url: {{ print (trimSuffix "/" .) (regexMatch "^https://[^/]+/?$" . | ternary "/validate" "") | quote }}
      {{- else }}
      service: {name: {{ $name }}-webhook, namespace: {{ quote $.Release.Namespace }}, path: /validate, port: 443}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: [CREATE, UPDATE{{ if .deletions }}, DELETE{{ end }}]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        {{- with .operator }}
        - {key: kubernetes.io/metadata.name, operator: {{ . }}, values: {{ toJson $failOpen }}}
        {{- end }}
        - {key: lb.hypervisor.io/admission, operator: NotIn, values: [disabled]}
    {{- /* An outage must block edits of load balancers and deletions of protected ones, and nothing else. A deletion has no `object`. */}}
    matchConditions:
      - name: not-being-deleted
        expression: "!has((object == null ? oldObject : object).metadata.deletionTimestamp)"
      - name: ours
        expression: {{ quote .match }}
      - name: changed
        expression: >-
          object == null || oldObject == null || object.spec != oldObject.spec
          || object.metadata.?labels != oldObject.metadata.?labels
          || object.metadata.?annotations != oldObject.metadata.?annotations
  {{- end }}
{{- end }}
