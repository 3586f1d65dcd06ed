# Which failures of a rule count as old mistakes.
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: ratchet}
spec:
  rules:
    - code: patient
      expression: annotations[?'idle-timeout'].orValue(0) <= 600
      message: too patient
    - code: team
      expression: object.metadata.?labels.?team.orValue('shop') == 'shop'
      message: an unknown team
    - code: database
      expression: object.spec.ports.all(p, p.port != 5432)
      message: a database
    - code: admins
      expression: object.metadata.name != 'gateway' || 'admins' in user.groups
      message: only for administrators
