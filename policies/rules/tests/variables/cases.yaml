cases:
  - name: only keys that something sets, and nothing old at creation
    settings: {annotations: {}, old: {}}
    expect: allow
  - name: both prefixes, spec fields, the class and the defaults, each with its type
    facts: {defaults: {plan: std-1g, connect-timeout: "9"}, classes: {big: {plan: std-4g}}}
    service:
      spec: {loadBalancerSourceRanges: [10.0.0.0/8], loadBalancerIP: 203.0.113.1}
      annotations:
        example.com/other: left out
        lb.hypervisor.io/class: big
        lb.hypervisor.io/idle-timeout: 5m
        lb.hypervisor.io/of-a-newer-panel: " 7 "
        lb.hypervisor.io/security-groups: a, b
        lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":"90"}]'
        lb.hypervisor.io/routing-rules: '[{"port":80,"match":"path","value":"/a"}]'
        service.beta.kubernetes.io/managed-loadbalancer-ssl-redirect: "yes"
    settings:
      annotations:
        class: big
        connect-timeout: 9
        idle-timeout: 300
        of-a-newer-panel: "7"
        plan: std-4g
        public-ip: 203.0.113.1
        routing-rules: [{port: 80, match: path, value: /a, backends: []}]
        security-groups: [a, b]
        source-ranges: [10.0.0.0/8]
        ssl-redirect: true
        traffic-split: [{service: blue, weight: 90}]
    expect: allow
  - name: an old value that does not parse is left out
    old: {annotations: {lb.hypervisor.io/idle-timeout: never, lb.hypervisor.io/paused: "on"}}
    settings: {old: {paused: true}}
    expect: allow
  - name: a manifest gets the API server's defaults
    settings:
      spec:
        type: LoadBalancer
        ports: [{name: p80, port: 80, protocol: TCP, targetPort: 80}]
        allocateLoadBalancerNodePorts: true
        externalTrafficPolicy: Cluster
        internalTrafficPolicy: Cluster
        sessionAffinity: None
    expect: allow
  - name: every failed rule is reported, at the key as written
    service: {ports: [1, 2, 3], annotations: {service.beta.kubernetes.io/managed-loadbalancer-idle-timeout: 1h}}
    settings: {annotations: {}}
    expect: deny
    codes: [annotations, patient, small]
    mentions: [managed-loadbalancer-idle-timeout]
  - name: a value that does not parse is not reported again
    service: {annotations: {lb.hypervisor.io/idle-timeout: never}}
    settings: {annotations: {}}
    expect: allow
  - name: but it hides nothing from a rule that reads other keys
    service: {annotations: {lb.hypervisor.io/idle-timeout: 1h, lb.hypervisor.io/paused: maybe}}
    expect: deny
    codes: [patient]
  - name: a built message
    service: {ports: [1, 2, 3], labels: {team: shop}}
    expect: warn
    mentions: [too many ports for shop]
  - name: the plain message when the built one fails
    service: {ports: [1, 2, 3]}
    expect: warn
    mentions: [too many ports]
  - name: the severity setting
    service: {ports: [1, 2, 3], annotations: {lb.hypervisor.io/idle-timeout: 1h}}
    settings: {severity: {small: error, patient: "off"}}
    expect: deny
    codes: [small]
  - name: another controller's load balancer
    service: {spec: {loadBalancerClass: example.com/other}, annotations: {lb.hypervisor.io/idle-timeout: 1h}}
    expect: allow
  - name: an exception, in its last second
    facts: {now: "2030-01-30T23:59:59Z"}
    service: {namespace: legacy, annotations: {lb.hypervisor.io/idle-timeout: 1h}}
    expect: warn
    mentions: ["excepted until 2030-01-31T00:00:00Z: long polling"]
  - name: and a second later
    facts: {now: "2030-01-31T00:00:00Z"}
    service: {namespace: legacy, annotations: {lb.hypervisor.io/idle-timeout: 1h}}
    expect: deny
