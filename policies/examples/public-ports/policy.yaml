# A public load balancer opens only the web ports to everybody.
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: public-ports}
spec:
  settings:
    openPorts: [80, 443]
    # An allow-list with a wider range than this does not count.
    shortestPrefix: 8
  rules:
    - code: needs-allow-list
      expression: >-
        !annotations.?public.orValue(true)
        || annotations.?internal.orValue(false)
        || annotations[?'vpc-only'].orValue(false)
        || object.spec.ports.all(p, p.port in settings.openPorts)
        || annotations[?'source-ranges'].orValue(['0.0.0.0/0']).all(r, cidr(r).prefixLength() >= settings.shortestPrefix)
      messageExpression: >-
        'these public ports need an allow-list: '
        + object.spec.ports.filter(p, !(p.port in settings.openPorts)).map(p, string(p.port)).sort().join(', ')
      help: list the networks that may connect, or make the load balancer private
      annotation: source-ranges
