# Port 443 terminates TLS, or passes it through by SNI.
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: tls-on-443}
spec:
  rules:
    - code: needs-tls
      expression: >-
        !object.spec.ports.exists(p, p.port == 443)
        || annotations[?'port-443-ssl-mode'].or(annotations[?'ssl-mode']).orValue('none') != 'none'
        || annotations[?'routing-rules'].orValue([]).exists(r, r.port == 443 && r.match == 'sni')
      message: port 443 has no certificate
      help: set ssl-mode to letsencrypt, secret or inline
      annotation: ssl-mode
