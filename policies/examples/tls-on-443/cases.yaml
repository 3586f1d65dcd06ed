service: {ports: [80, 443]}
cases:
  - name: no port 443
    service: {ports: [80]}
    expect: allow
  - name: no certificate
    expect: deny
    mentions: [port 443 has no certificate]
  - name: a certificate for every port
    service: {annotations: {lb.hypervisor.io/ssl-mode: letsencrypt}}
    expect: allow
  - name: the port switches it off again
    service: {annotations: {lb.hypervisor.io/ssl-mode: letsencrypt, lb.hypervisor.io/port-443-ssl-mode: none}}
    expect: deny
    mentions: [port 443 has no certificate]
  - name: passed through
    service: {annotations: {lb.hypervisor.io/routing-rules: '[{"port":443,"match":"sni","value":"shop.example.com"}]'}}
    expect: allow
