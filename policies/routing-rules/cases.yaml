# The verdicts are model-labelled, from the panel's annotation reference.
service: {annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/backend-protocol: http}}
cases:
  - name: hosts and paths
    service:
      annotations:
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"host","value":"WWW.example.com"},{"port":"80","match":"path","value":"/api"}]'
    expect: allow
  - name: a certificate for each name, at layer 4
    service:
      ports: [443]
      annotations:
        lb.hypervisor.io/backend-protocol: null
        lb.hypervisor.io/routing-rules: '[{"port":443,"match":"sni","value":"a.example.com","ssl_domain":"a.example.com"}]'
    expect: allow
  - name: no rules
    service: {annotations: {lb.hypervisor.io/routing-rules: "[]"}}
    expect: allow
  - name: a wildcard host
    service: {annotations: {lb.hypervisor.io/routing-rules: '[{"port":80,"match":"host","value":"*.example.com"}]'}}
    expect: warn
    codes: [doubtful-value]
  - name: a path behind its own prefix
    service:
      annotations:
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","value":"/a"},{"port":80,"match":"path","value":"/a/b"}]'
    expect: warn
    codes: [unreachable-rule]
    mentions: ["longer path first"]
  - name: removing the key
    old:
      address: 198.51.100.1
      annotations:
        lb.hypervisor.io/plan: std-1g
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"sni","value":"a.example.com"}]'
    expect: warn
    codes: [rules-left-behind]
    mentions: ["[]"]
  - name: a trailing comma
    service: {annotations: {lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","value":"/",}]'}}
    expect: deny
    codes: [invalid-json]
    mentions: [comma]
  - name: single quotes
    service: {annotations: {lb.hypervisor.io/routing-rules: "[{'port':80}]"}}
    expect: deny
    codes: [invalid-json]
    mentions: [quotes]
  - name: curly quotes
    service: {annotations: {lb.hypervisor.io/routing-rules: "[{“port”:80}]"}}
    expect: deny
    codes: [invalid-json]
    mentions: [quotes]
  - name: a comment
    service: {annotations: {lb.hypervisor.io/routing-rules: "[] // none"}}
    expect: deny
    codes: [invalid-json]
    mentions: [comment]
  - name: YAML
    service: {annotations: {lb.hypervisor.io/routing-rules: "- port: 80"}}
    expect: deny
    codes: [invalid-json]
    mentions: ["YAML"]
  - name: an object for a list
    service: {annotations: {lb.hypervisor.io/routing-rules: '{"port":80,"match":"path","value":"/"}'}}
    expect: deny
    codes: [invalid-json]
    mentions: [list]
  - name: a repeated field
    service: {annotations: {lb.hypervisor.io/routing-rules: '[{"port":80,"port":81,"match":"path","value":"/"}]'}}
    expect: deny
    codes: [invalid-json]
    mentions: [port]
  - name: a misspelt field
    service: {annotations: {lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","vaule":"/"}]'}}
    expect: deny
    mentions: ["did you mean"]
  - name: a port that is not there
    service: {annotations: {lb.hypervisor.io/routing-rules: '[{"port":81,"match":"path","value":"/"}]'}}
    expect: deny
    codes: [unknown-port]
    mentions: ["81"]
  - name: a path at layer 4
    service:
      annotations:
        lb.hypervisor.io/backend-protocol: tcp
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","value":"/"}]'
    expect: deny
    codes: [rule-needs-layer-7]
  - name: a URL for a host
    service:
      annotations:
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"host","value":"http://example.com"}]'
    expect: deny
    codes: [invalid-value]
  - name: a space in a path
    service: {annotations: {lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","value":"/a b"}]'}}
    expect: deny
    codes: [unsafe-character]
  - name: a certificate on a host rule
    service:
      annotations:
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"host","value":"example.com","ssl_domain":"example.com"}]'
    expect: deny
    codes: [misplaced-ssl-domain]
  - name: one host in two spellings
    service:
      annotations:
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"host","value":"example.com"},{"port":80,"match":"host","value":"Example.com"}]'
    expect: deny
    codes: [duplicate-rule]
  - name: a rule behind the redirect
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/ssl-redirect: "true"
        lb.hypervisor.io/port-443-ssl-mode: letsencrypt
        lb.hypervisor.io/port-443-ssl-domain: www.example.com
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","value":"/v2"}]'
    expect: warn
    codes: [hidden-by-redirect]
    mentions: ["443"]
  - name: a rule where the redirect leads
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/ssl-redirect: "true"
        lb.hypervisor.io/port-443-ssl-mode: letsencrypt
        lb.hypervisor.io/port-443-ssl-domain: www.example.com
        lb.hypervisor.io/routing-rules: '[{"port":443,"match":"path","value":"/v2"}]'
    expect: allow
  - name: the same rule on both sides of the redirect
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/ssl-redirect: "true"
        lb.hypervisor.io/port-443-ssl-mode: letsencrypt
        lb.hypervisor.io/port-443-ssl-domain: www.example.com
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","value":"/v2"},{"port":443,"match":"path","value":"/v2"}]'
    expect: allow
