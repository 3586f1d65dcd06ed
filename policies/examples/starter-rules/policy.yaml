# A rule holds when its expression is true. `kubectl explain annotationpolicy.spec.rules` lists the fields.
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: starter-rules}
spec:
  rules:
    - code: needs-allow-list
      expression: "!object.spec.ports.exists(p, p.port == 5432) || 'source-ranges' in annotations"
      message: a database port needs source-ranges
      help: list the networks that may connect, such as 10.0.0.0/8
      annotation: source-ranges
