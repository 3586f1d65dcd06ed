cases:
  - name: web ports
    service: {ports: [80, 443]}
    expect: allow
  - name: SSH for everybody
    service: {ports: [80, 22]}
    expect: deny
    mentions: ["need an allow-list: 22"]
  - name: SSH for the office
    service: {ports: [22], annotations: {lb.hypervisor.io/source-ranges: 198.51.100.0/24}}
    expect: allow
  - name: an allow-list of both halves of the internet
    service: {ports: [22], spec: {loadBalancerSourceRanges: [0.0.0.0/1, 128.0.0.0/1]}}
    expect: deny
    mentions: [spec.loadBalancerSourceRanges]
  - name: a private load balancer
    service: {ports: [22], annotations: {lb.hypervisor.io/internal: "yes"}}
    expect: allow
  - name: one open port does not excuse a second
    old: {ports: [22]}
    service: {ports: [22, 5432]}
    expect: deny
