cases:
  - name: a web server
    service: {ports: [80, 443]}
    expect: allow
  - name: a database that is open to all
    service: {ports: [5432]}
    expect: deny
    mentions: [a database port needs source-ranges]
  - name: a database with an allow-list
    service: {ports: [5432], annotations: {lb.hypervisor.io/source-ranges: 10.0.0.0/8}}
    expect: allow
  - name: the field in the spec counts too
    service: {ports: [5432], spec: {loadBalancerSourceRanges: [10.0.0.0/8]}}
    expect: allow
