# Every load balancer says who owns it.
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: required-labels}
spec:
  settings:
    labels: [team, cost-center]
  rules:
    - code: missing-label
      expression: settings.labels.all(key, object.metadata.?labels[?key].orValue('') != '')
      messageExpression: >-
        'these labels are missing: '
        + settings.labels.filter(key, object.metadata.?labels[?key].orValue('') == '').join(', ')
      help: add them under metadata.labels
