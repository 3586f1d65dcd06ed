# The verdicts are model-labelled, from the panel's annotation reference.
service: {annotations: {lb.hypervisor.io/plan: std-1g}}
others:
  - {name: stable, ports: [80, 443], spec: {type: NodePort}}
  - {name: canary, ports: [80, 443], spec: {type: NodePort}}
  - {name: one-port, ports: [3000], spec: {type: NodePort}}
  - {name: other-ports, ports: [3000, 3001], spec: {type: NodePort}}
  - {name: cluster-only, spec: {type: ClusterIP}}
cases:
  - name: weights that do not sum to 100
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":1000},{"service":"canary","weight":"7"}]'
    expect: allow
  - name: a drained child
    service:
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":1},{"service":"canary","weight":0}]'
    expect: allow
  - name: the Service itself as a child
    service:
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"web","weight":1},{"service":"canary","weight":1,"namespace":"default"}]'
    expect: allow
  - name: a child's only port takes every port
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"one-port","weight":1}]'
    expect: allow
  - name: a split under a rule
    service:
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","value":"/","backends":[{"service":"canary","weight":1}]}]'
    expect: allow
  - name: no split
    service: {annotations: {lb.hypervisor.io/traffic-split: "[]"}}
    expect: allow
  - name: a child that is not there yet
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"canery","weight":1}]'}}
    expect: warn
    codes: [missing-child]
    mentions: [canary]
  - name: the same where children must come first
    settings: {requireChildren: true}
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"canery","weight":1}]'}}
    expect: deny
    codes: [missing-child]
  - name: a broken child never blocks a rollback
    service:
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":1},{"service":"cluster-only","weight":0}]'
    expect: warn
    codes: [child-without-node-port]
  - name: weights out of range
    service:
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":1001},{"service":"canary","weight":-1}]'
    expect: deny
    mentions: ["1000"]
  - name: a percentage
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":"80%"}]'}}
    expect: deny
    codes: [invalid-value]
    mentions: ["80"]
  - name: a fraction
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":0.8}]'}}
    expect: deny
    codes: [invalid-value]
    mentions: ["0.8"]
  - name: nothing but zeros
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":0}]'}}
    expect: deny
    codes: [all-weights-zero]
  - name: no weight
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"stable"}]'}}
    expect: deny
    codes: [missing-field]
    mentions: [weight]
  - name: one child twice
    service:
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":1},{"service":"stable","weight":1}]'
    expect: deny
    codes: [duplicate-child]
  - name: a child in another namespace
    service:
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":1,"namespace":"other"}]'
    expect: deny
    codes: [foreign-child]
  - name: a child with no NodePort
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"cluster-only","weight":1}]'}}
    expect: deny
    codes: [child-without-node-port]
  - name: a child with no port that fits
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"other-ports","weight":1}]'}}
    expect: deny
    codes: [no-matching-port]
  - name: a bad weight among a rule's backends
    service:
      annotations:
        lb.hypervisor.io/backend-protocol: http
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","value":"/","backends":[{"service":"canary","weight":2000}]}]'
    expect: deny
    codes: [out-of-range]
  - name: a rule's backends under the stock controller
    facts: {stockController: true}
    service:
      annotations:
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"sni","value":"a.example.com","backends":[{"service":"canary","weight":1}]}]'
    expect: deny
    codes: [ignored-by-stock]
  - name: a canary that takes everything
    service:
      spec: {selector: {app: web}}
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"canary","weight":10}]'
    expect: warn
    codes: [lone-canary]
    mentions: ["100%", '{"service": "web", "weight": 90}']
  - name: a finished rollout
    service:
      spec: {selector: {app: web}}
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"canary","weight":100}]'
    expect: allow
  - name: a lone child at weight 1
    service:
      spec: {selector: {app: web}}
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"canary","weight":1}]'
    expect: allow
  - name: a lone child of a Service with no pods
    service:
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"canary","weight":10}]'
    expect: allow
  - name: blue and green beside a selector
    service:
      spec: {selector: {app: web}}
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":9},{"service":"canary","weight":1}]'
    expect: allow
  - name: a rule with one backend
    service:
      spec: {selector: {app: web}}
      annotations:
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"sni","value":"a.example.com","backends":[{"service":"canary","weight":10}]}]'
    expect: allow
  - name: a share that HAProxy cannot make so small
    service:
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":999},{"service":"canary","weight":1}]'
    expect: warn
    codes: [weight-ratio]
    mentions: ["0.39%", "0.10%"]
  - name: the same under a rule
    service:
      annotations:
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"sni","value":"a.example.com","backends":[{"service":"stable","weight":1000},{"service":"canary","weight":2}]}]'
    expect: warn
    codes: [weight-ratio]
  - name: large weights with a common divisor
    service:
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":995},{"service":"canary","weight":5}]'
    expect: allow
  - name: a child needs only the ports that its split covers
    service:
      ports: [80, 3001]
      annotations:
        lb.hypervisor.io/traffic-split: '[{"service":"stable","weight":1}]'
        lb.hypervisor.io/port-3001-traffic-split: '[{"service":"other-ports","weight":1}]'
    expect: allow
  - name: mistakes in the ports' own splits
    service:
      ports: [80, 443]
      annotations:
        lb.hypervisor.io/port-80-traffic-split: '[{"service":"cluster-only","weight":1}]'
        lb.hypervisor.io/port-443-traffic-split: 'stable, canary'
    expect: deny
    codes: [child-without-node-port, invalid-json]
    mentions: [port-80-traffic-split, port-443-traffic-split]
  - name: a split of a UDP port
    service:
      spec: {ports: [{port: 53, protocol: UDP}]}
      annotations:
        lb.hypervisor.io/port-53-traffic-split: '[{"service":"stable","weight":1}]'
    expect: deny
    codes: [unknown-port]
