# `annotations` and the other variables, as the webhook supplies them. A case gives what it expects as a setting.
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: variables}
spec:
  rules:
    - code: annotations
      expression: "!has(settings.annotations) || annotations == settings.annotations"
      message: other annotations
    - code: old-annotations
      expression: "!has(settings.old) || (oldAnnotations == settings.old && (oldObject == null) == (settings.old == {}))"
      message: other old annotations
    - code: spec
      expression: "!has(settings.spec) || (object.spec == settings.spec && !has(object.metadata.labels))"
      message: another spec
    - code: patient
      expression: annotations[?'idle-timeout'].orValue(0) + 1 <= 601
      message: too patient
      annotation: idle-timeout
    - code: small
      expression: size(object.spec.ports) < 3
      message: too many ports
      messageExpression: "'too many ports for ' + object.metadata.labels.team"
      severity: warning
  exceptions:
    - {namespace: legacy, codes: [patient], expires: 2030-01-31, reason: long polling}
