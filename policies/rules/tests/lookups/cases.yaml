cases:
  - name: every lookup answers
    service: {spec: {loadBalancerClass: example.com/other}}
    others:
      - {namespace: shop, name: db, ports: [5432], address: 203.0.113.1, annotations: {lb.hypervisor.io/plan: std-1g}}
    facts:
      namespaceLabels: {shop: {tier: gold}}
      now: "1970-01-02T00:00:00Z"
      ownedIPs: [203.0.113.1]
      plans: [std-1g]
      stockController: true
      tlsSecrets: true
    expect: warn
    codes: [judged]
