apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: ten-rules}
spec:
  settings: {plans: [std-1g, std-2g]}
  rules:
    - code: database
      expression: "!object.spec.ports.exists(p, p.port == 5432) || 'source-ranges' in annotations"
      message: a database port needs source-ranges
    - code: plan
      expression: "annotations.plan in settings.plans"
      message: this plan is not allowed
    - code: tls
      expression: "!object.spec.ports.exists(p, p.port == 443) || 'ssl-mode' in annotations"
      message: port 443 needs a certificate
    - code: weights
      expression: "annotations[?'traffic-split'].orValue([]).all(c, c.weight <= 100)"
      message: write weights as percentages
    - code: domain
      expression: "annotations[?'routing-rules'].orValue([]).all(r, r.value.endsWith('.example.com'))"
      message: route only our own domain
    - code: few-routes
      expression: "size(annotations[?'routing-rules'].orValue([])) <= 20"
      message: use at most 20 routing rules
    - code: name
      expression: "object.metadata.name.startsWith('web-')"
      message: the name must start with web-
    - code: timeout
      expression: "annotations[?'idle-timeout'].orValue(50) <= 600"
      message: idle-timeout is too long
    - code: tcp
      expression: "object.spec.ports.all(p, p.protocol == 'TCP')"
      message: only TCP is served
    - code: frozen
      expression: "!('frozen' in namespaceLabels)"
      message: the namespace is frozen
