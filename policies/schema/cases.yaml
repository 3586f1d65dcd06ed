# The verdicts are model-labelled, from the panel's annotation reference.
service: {annotations: {lb.hypervisor.io/plan: std-1g}}
cases:
  - name: a plan is all that is needed
    expect: allow
  - name: values as people type them
    service:
      annotations:
        lb.hypervisor.io/backend-protocol: "HTTPS\r\n"
        lb.hypervisor.io/public: "Yes"
        lb.hypervisor.io/idle-timeout: "5m"
        lb.hypervisor.io/proxy-protocol: "V1"
        lb.hypervisor.io/source-ranges: "192.0.2.9, 10.0.0.0/8,"
    expect: allow
  - name: a certificate on one port and a redirect on the other
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/ssl-redirect: "on"
        lb.hypervisor.io/port-443-ssl-mode: letsencrypt
        lb.hypervisor.io/port-443-ssl-domain: www.example.com
    expect: allow
  - name: TLS at layer 4
    service:
      ports: [443]
      annotations:
        lb.hypervisor.io/ssl-mode: letsencrypt
        lb.hypervisor.io/ssl-domain: db.example.com
    expect: allow
  - name: active and passive checks
    service:
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/health-check-path: /ready
        lb.hypervisor.io/health-check-expect: "string OK"
        lb.hypervisor.io/passive-check-enabled: "1"
        lb.hypervisor.io/passive-check-on-error: sudden-death
    expect: allow
  - name: the ends of the ranges
    service:
      annotations:
        lb.hypervisor.io/idle-timeout: "86400"
        lb.hypervisor.io/connect-timeout: "75"
        lb.hypervisor.io/server-timeout: "1"
    expect: allow
  - name: another controller's Service
    service: {spec: {loadBalancerClass: example.com/lb}, annotations: {lb.hypervisor.io/plan: null}}
    expect: allow
  - name: keys on a Service of another type
    service: {spec: {type: NodePort}}
    expect: warn
    codes: [not-a-load-balancer]
  - name: an HTTP path for a TCP probe
    service: {annotations: {lb.hypervisor.io/health-check-path: /ready}}
    expect: warn
    codes: [no-effect]
    mentions: [health-check-protocol]
  - name: a UDP port
    service: {spec: {ports: [{port: 53, protocol: UDP}]}}
    expect: warn
    codes: [unsupported-protocol]
    mentions: ["UDP"]
  - name: a misspelt prefix
    service: {annotations: {lb.hypervisor.com/idle-timeout: "60"}}
    expect: warn
    codes: [misspelt-prefix]
    mentions: ["did you mean"]
  - name: Hetzner's key has an equivalent
    service: {annotations: {load-balancer.hetzner.cloud/uses-proxyprotocol: "true"}}
    expect: warn
    codes: [foreign-annotation]
    mentions: [proxy-protocol]
  - name: Edgecenter's key has none
    service: {annotations: {loadbalancer.edgecenter.com/x-forwarded-for: "true"}}
    expect: warn
    codes: [foreign-annotation]
    mentions: ["the panel has no"]
  - name: an internal address that cannot be published
    service: {annotations: {lb.hypervisor.io/internal: "true"}}
    expect: warn
    codes: [no-internal-address]
  - name: no plan
    service: {annotations: {lb.hypervisor.io/plan: null}}
    expect: deny
    codes: [missing-plan]
  - name: a misspelt key
    service: {annotations: {lb.hypervisor.io/idle-timout: "60"}}
    expect: deny
    codes: [unknown-key]
    mentions: ["did you mean idle-timeout"]
  - name: a key from an old page of the vendor
    service: {annotations: {lb.hypervisor.io/static-ip: 203.0.113.10}}
    expect: deny
    codes: [unknown-key]
    mentions: [public-ip]
  - name: a misspelt keyword
    service: {annotations: {lb.hypervisor.io/ssl-mode: letsencript}}
    expect: deny
    codes: [invalid-value]
    mentions: [letsencrypt]
  - name: numbers past the ends of their ranges
    service: {annotations: {lb.hypervisor.io/idle-timeout: "86401", lb.hypervisor.io/connect-timeout: "0"}}
    expect: deny
    codes: [out-of-range, out-of-range]
    mentions: ["86400", "75"]
  - name: an override for a port that is not there
    service: {annotations: {lb.hypervisor.io/port-81-backend-protocol: http}}
    expect: deny
    codes: [unknown-port]
    mentions: ["81"]
  - name: a mode without what it needs
    service: {ports: [443], annotations: {lb.hypervisor.io/ssl-mode: inline}}
    expect: deny
    codes: [missing-key, missing-key]
    mentions: [ssl-cert, ssl-key]
  - name: base64 of something else
    service:
      ports: [443]
      annotations:
        lb.hypervisor.io/ssl-mode: inline
        lb.hypervisor.io/ssl-cert: "bm8="
        lb.hypervisor.io/ssl-key: "bm8="
    expect: deny
    mentions: [ssl-cert]
  - name: PEM that is not encoded
    service:
      ports: [443]
      annotations:
        lb.hypervisor.io/ssl-mode: inline
        lb.hypervisor.io/ssl-cert: "-----BEGIN CERTIFICATE-----"
    expect: deny
    mentions: [base64]
  - name: a redirect with no HTTP port
    service: {ports: [80, 443], annotations: {lb.hypervisor.io/ssl-redirect: "true"}}
    expect: deny
    codes: [redirect-needs-layer-7]
  - name: private and pinned to a public address
    service:
      annotations:
        lb.hypervisor.io/vpc-only: "true"
        lb.hypervisor.io/hostname: lb.example.com
        lb.hypervisor.io/public-ip: 203.0.113.10
    expect: deny
    codes: [conflict]
  - name: a list of ranges that holds none
    service: {annotations: {lb.hypervisor.io/source-ranges: ","}}
    expect: deny
    codes: [invalid-value]
  - name: one bad range among good ones
    service: {annotations: {lb.hypervisor.io/source-ranges: "10.0.0.0/8,10.0.0.256"}}
    expect: deny
    codes: [invalid-value]
    mentions: [10.0.0.256]
  - name: ranges that differ from those in the spec
    service:
      spec: {loadBalancerSourceRanges: [192.0.2.0/24]}
      annotations:
        lb.hypervisor.io/source-ranges: "10.0.0.0/8"
    expect: deny
    codes: [conflict]
  - name: a second line in a value
    service:
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/health-check-expect: "status 200\nserver x"
    expect: deny
    codes: [unsafe-character]
  - name: no NodePorts
    service: {spec: {allocateLoadBalancerNodePorts: false}}
    expect: deny
    codes: [no-node-port]
  - name: a private address with no account token
    service: {annotations: {lb.hypervisor.io/private-ipv4: 10.0.0.9}}
    expect: deny
    codes: [needs-account-api]
  - name: a Secret that may not be read
    service: {ports: [443], annotations: {lb.hypervisor.io/ssl-mode: secret, lb.hypervisor.io/ssl-secret-name: www}}
    expect: deny
    codes: [tls-secrets-off]
  - name: a class that the config lacks
    service: {annotations: {lb.hypervisor.io/class: large}}
    expect: deny
    codes: [unknown-class]
  - name: a default plan
    facts: {defaults: {plan: std-1g}}
    service: {annotations: {lb.hypervisor.io/plan: null}}
    expect: allow
  - name: a plan that the panel lacks
    facts: {plans: [std-2g]}
    expect: deny
    codes: [unknown-plan]
    mentions: [std-2g]
  - name: a key of a newer panel
    settings: {extraKeys: [max-connections]}
    service: {annotations: {lb.hypervisor.io/port-80-max-connections: "9"}}
    expect: allow
  - name: a new plan for an existing load balancer
    old: {address: 198.51.100.1, annotations: {lb.hypervisor.io/plan: std-1g}}
    service: {annotations: {lb.hypervisor.io/plan: std-2g}}
    expect: deny
    codes: [create-only]
  - name: the same with the code softened
    settings: {severity: {create-only: warning}}
    old: {address: 198.51.100.1, annotations: {lb.hypervisor.io/plan: std-1g}}
    service: {annotations: {lb.hypervisor.io/plan: std-2g}}
    expect: warn
    codes: [create-only]
  - name: a new plan before there is one
    old: {annotations: {lb.hypervisor.io/plan: std-1g}}
    service: {annotations: {lb.hypervisor.io/plan: std-2g}}
    expect: allow
  - name: pinning the address that it has
    old: {address: 198.51.100.1, annotations: {lb.hypervisor.io/plan: std-1g}}
    service: {annotations: {lb.hypervisor.io/public-ip: 198.51.100.1}}
    expect: allow
  - name: an old mistake under the other prefix
    old:
      address: 198.51.100.1
      annotations:
        lb.hypervisor.io/plan: std-1g
        service.beta.kubernetes.io/managed-loadbalancer-idle-timeout: "1"
    service: {annotations: {lb.hypervisor.io/idle-timeout: "1"}}
    expect: warn
    codes: [out-of-range]
  - name: an old mistake with a new value
    old:
      address: 198.51.100.1
      annotations:
        lb.hypervisor.io/plan: std-1g
        lb.hypervisor.io/idle-timeout: "1"
    service: {annotations: {lb.hypervisor.io/idle-timeout: "2"}}
    expect: deny
    codes: [out-of-range]
  - name: an old mistake on what was no load balancer
    old:
      spec: {type: ClusterIP}
      annotations:
        lb.hypervisor.io/plan: std-1g
        lb.hypervisor.io/idle-timeout: "1"
    service: {annotations: {lb.hypervisor.io/idle-timeout: "1"}}
    expect: deny
    codes: [out-of-range]
  - name: what the stock controller would ignore
    facts: {stockController: true}
    service: {spec: {loadBalancerSourceRanges: [10.0.0.0/8]}}
    expect: deny
    codes: [ignored-by-stock, ignored-by-stock]
  - name: what it reads
    facts: {stockController: true}
    service:
      annotations:
        lb.hypervisor.io/plan: null
        service.beta.kubernetes.io/managed-loadbalancer-plan: std-1g
    expect: allow
  - name: the first words of a key
    service:
      annotations:
        lb.hypervisor.io/ssl-secret: web-tls
    expect: deny
    codes: [unknown-key]
    mentions: [did you mean ssl-secret-name]
  - name: internal on eight other clouds
    service:
      annotations:
        service.beta.kubernetes.io/aws-load-balancer-internal: 0.0.0.0/0
        service.beta.kubernetes.io/azure-load-balancer-internal: "true"
        cloud.google.com/load-balancer-type: internal
        service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type: private
        service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type: intranet
        service.kubernetes.io/qcloud-loadbalancer-internal-subnetid: subnet-1
        kubernetes.io/elb.autocreate: '{"type": "inner"}'
        load-balancer.hetzner.cloud/disable-public-network: "True"
    expect: deny
    codes: [was-internal, was-internal, was-internal, was-internal, was-internal, was-internal, was-internal, was-internal]
    mentions: [lb.hypervisor.io/internal]
  - name: public on other clouds
    service:
      annotations:
        service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
        service.beta.kubernetes.io/aws-load-balancer-type: nlb
        service.beta.kubernetes.io/azure-load-balancer-internal: "false"
        service.beta.kubernetes.io/do-loadbalancer-enable-proxy-protocol: "false"
    expect: allow
  - name: internal there and here
    service:
      annotations:
        service.beta.kubernetes.io/aws-load-balancer-scheme: internal
        lb.hypervisor.io/vpc-only: "true"
        lb.hypervisor.io/hostname: db.example.com
    expect: warn
    codes: [foreign-annotation]
    mentions: [since vpc-only is set]
  - name: internal there and by a default here
    facts: {accountApi: true, defaults: {internal: "true"}}
    service:
      annotations:
        service.beta.kubernetes.io/aws-load-balancer-scheme: internal
    expect: warn
    codes: [foreign-annotation]
  - name: internal there and public here on purpose
    service:
      annotations:
        service.beta.kubernetes.io/aws-load-balancer-scheme: internal
        lb.hypervisor.io/public: "true"
    expect: warn
    codes: [foreign-annotation]
  - name: other clouds' allow-list, PROXY protocol and TLS
    service:
      annotations:
        service.beta.kubernetes.io/azure-allowed-ip-ranges: 192.0.2.0/24
        service.beta.kubernetes.io/aws-load-balancer-proxy-protocol: "*"
        service.beta.kubernetes.io/do-loadbalancer-certificate-id: abc
    expect: warn
    codes: [foreign-annotation, foreign-annotation, foreign-annotation]
    mentions: [lb.hypervisor.io/source-ranges, lb.hypervisor.io/proxy-protocol, lb.hypervisor.io/ssl-secret-name]
  - name: a redirect to a port with no TLS
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/ssl-redirect: "true"
    expect: warn
    codes: [redirect-without-tls]
    mentions: [port-443-ssl-mode]
  - name: a redirect to no port
    service:
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/ssl-redirect: "true"
    expect: warn
    codes: [redirect-without-tls]
  - name: a redirect to pods that serve TLS
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/port-80-backend-protocol: http
        lb.hypervisor.io/ssl-redirect: "true"
    expect: allow
  - name: Let's Encrypt behind an allow-list
    service:
      ports: [80, 443]
      spec: {loadBalancerSourceRanges: [192.0.2.0/24]}
      annotations:
        lb.hypervisor.io/port-443-ssl-mode: letsencrypt
        lb.hypervisor.io/port-443-ssl-domain: www.example.com
    expect: warn
    codes: [letsencrypt-unreachable]
    mentions: [source-ranges]
  - name: Let's Encrypt behind a list that admits everyone
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/port-443-ssl-mode: letsencrypt
        lb.hypervisor.io/port-443-ssl-domain: www.example.com
        lb.hypervisor.io/source-ranges: 0.0.0.0/0
    expect: allow
  - name: Let's Encrypt for a rule with no public address
    service:
      ports: [443]
      annotations:
        lb.hypervisor.io/internal: "true"
        lb.hypervisor.io/hostname: a.example.com
        lb.hypervisor.io/routing-rules: '[{"port":443,"match":"sni","value":"a.example.com","ssl_domain":"a.example.com"}]'
    expect: warn
    codes: [letsencrypt-unreachable]
    mentions: [no public address]
  - name: fields that the load balancer ignores
    service:
      spec: {sessionAffinity: ClientIP, externalIPs: [192.0.2.9]}
    expect: warn
    codes: [unsupported-field, unsupported-field]
    mentions: [spec.sessionAffinity, spec.externalIPs]
  - name: IPv6 alone
    facts: {}
    service:
      spec: {ipFamilies: [IPv6]}
    expect: warn
    codes: [unsupported-field]
    mentions: [IPv4]
  - name: fields that ask nothing of the load balancer
    service:
      spec: {sessionAffinity: None, ipFamilyPolicy: PreferDualStack, internalTrafficPolicy: Local, publishNotReadyAddresses: true}
    expect: allow
  - name: a class that is nearly ours
    service:
      spec: {loadBalancerClass: lb.hypervisor.io/ha-proxy}
      annotations:
        lb.hypervisor.io/plan: null
    expect: warn
    codes: [misspelt-class]
    mentions: [did you mean]
  - name: a change of type
    old: {address: 203.0.113.50}
    service:
      spec: {type: ClusterIP}
      annotations:
        lb.hypervisor.io/plan: null
    expect: warn
    codes: [deletes-load-balancer]
    mentions: [203.0.113.50]
  - name: dropping the allow-list
    old: {annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/source-ranges: 192.0.2.0/24}}
    expect: warn
    codes: [widens-access]
    mentions: [everyone, 192.0.2.0/24]
  - name: an allow-list that comes to admit everyone
    old: {annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/source-ranges: 192.0.2.0/24}}
    service:
      annotations:
        lb.hypervisor.io/source-ranges: "192.0.2.0/24, 0.0.0.0/0"
    expect: warn
    codes: [widens-access]
  - name: one more range
    old: {annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/source-ranges: 192.0.2.0/24}}
    service:
      annotations:
        lb.hypervisor.io/source-ranges: "192.0.2.0/24, 198.51.100.0/24"
    expect: allow
  - name: moving the allow-list into the spec
    old: {annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/source-ranges: 192.0.2.0/24}}
    service:
      spec: {loadBalancerSourceRanges: [192.0.2.0/24]}
    expect: allow
  - name: dropping the class that held the allow-list
    facts: {classes: {office: {source-ranges: 192.0.2.0/24}, campus: {source-ranges: 192.0.0.0/16}, desk: {source-ranges: 192.0.2.7}}}
    old: {annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/class: office}}
    expect: warn
    codes: [widens-access]
    mentions: [lb.hypervisor.io/class]
  - name: a wider class
    facts: {classes: {office: {source-ranges: 192.0.2.0/24}, campus: {source-ranges: 192.0.0.0/16}, desk: {source-ranges: 192.0.2.7}}}
    old: {annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/class: office}}
    service:
      annotations:
        lb.hypervisor.io/class: campus
    expect: warn
    codes: [widens-access]
    mentions: [192.0.0.0/16]
  - name: a narrower class
    facts: {classes: {office: {source-ranges: 192.0.2.0/24}, campus: {source-ranges: 192.0.0.0/16}, desk: {source-ranges: 192.0.2.7}}}
    old: {annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/class: office}}
    service:
      annotations:
        lb.hypervisor.io/class: desk
    expect: allow
  - name: the keys that protect, restore and steer, as people type them
    facts: {httpRoutes: true}
    service:
      annotations:
        lb.hypervisor.io/deletion-protection: "Yes"
        lb.hypervisor.io/service-uid: "0B7E6C1E-52F4-4B0A-9D53-7F1F6F3C2A10\n"
        lb.hypervisor.io/node-selector: "pool in (edge, core), !spot"
        lb.hypervisor.io/http-route: web
    expect: allow
  - name: mistakes in each of them
    facts: {httpRoutes: true}
    service:
      annotations:
        lb.hypervisor.io/deletion-protection: ture
        lb.hypervisor.io/service-uid: web
        lb.hypervisor.io/node-selector: "pool: edge"
        lb.hypervisor.io/http-route: shop/web
    expect: deny
    codes: [invalid-value, invalid-value, invalid-value, invalid-value]
  - name: a route that the controller does not read
    service: {annotations: {lb.hypervisor.io/http-route: web}}
    expect: deny
    codes: [http-routes-off]
    mentions: [httpRoutes]
  - name: a route beside a split
    facts: {httpRoutes: true}
    service: {annotations: {lb.hypervisor.io/http-route: web, lb.hypervisor.io/traffic-split: "[]"}}
    expect: deny
    codes: [conflict]
  - name: deleting a protected Service
    delete: true
    service: {address: 203.0.113.7, annotations: {lb.hypervisor.io/deletion-protection: "true"}}
    expect: deny
    codes: [deletion-protected]
    mentions: [203.0.113.7, kubectl -n default annotate service web lb.hypervisor.io/deletion-protection-]
  - name: deleting an unprotected Service that has mistakes
    delete: true
    service: {annotations: {lb.hypervisor.io/deletion-protection: "off", lb.hypervisor.io/idle-timout: "1"}}
    expect: allow
  - name: deleting another controller's Service
    delete: true
    service:
      address: 203.0.113.7
      spec: {loadBalancerClass: example.com/other}
      annotations: {lb.hypervisor.io/deletion-protection: "true"}
    expect: allow
  - name: a change of type in the edit that lifts the protection
    old: {annotations: {lb.hypervisor.io/deletion-protection: "true"}}
    service: {spec: {type: NodePort}}
    expect: deny
    codes: [deletion-protected]
  - name: lifting the protection
    old: {annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/deletion-protection: "true"}}
    expect: allow
  - name: protection from a class
    facts: {classes: {gold: {deletion-protection: "true"}}}
    service: {annotations: {lb.hypervisor.io/class: gold}}
    expect: warn
    codes: [ignored-default]
    mentions: [from class gold]
  - name: its own UID beside the stock controller
    facts: {stockController: true}
    service:
      uid: 0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10
      annotations:
        lb.hypervisor.io/plan: null
        service.beta.kubernetes.io/managed-loadbalancer-plan: std-1g
        lb.hypervisor.io/service-uid: 0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10
    expect: allow
  - name: an earlier Service's UID beside the stock controller
    facts: {stockController: true}
    service:
      uid: 7c1d0f52-90aa-4e0e-8a3b-2f5f3f1f9b44
      annotations:
        lb.hypervisor.io/plan: null
        service.beta.kubernetes.io/managed-loadbalancer-plan: std-1g
        lb.hypervisor.io/service-uid: 0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10
    expect: warn
    codes: [taken-over]
  - name: a port's own split beside the stock controller
    facts: {stockController: true}
    service:
      annotations:
        lb.hypervisor.io/plan: null
        service.beta.kubernetes.io/managed-loadbalancer-plan: std-1g
        service.beta.kubernetes.io/managed-loadbalancer-port-80-traffic-split: "[]"
    expect: deny
    codes: [ignored-by-stock]
  - name: a restored Service whose plan has been retired
    facts: {plans: [std-2g]}
    service: {annotations: {lb.hypervisor.io/service-uid: 0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10}}
    expect: warn
    codes: [unknown-plan]
