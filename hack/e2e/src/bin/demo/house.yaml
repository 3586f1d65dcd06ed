apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: house}
spec:
  rules:
    - code: needs-allow-list
      expression: "!object.spec.ports.exists(p, p.port == 5432) || 'source-ranges' in annotations"
      message: a database port needs source-ranges
