facts: {namespaceLabels: {live: {tier: production}}, classes: {big: {plan: std-4g}}}
cases:
  - name: a small plan
    service: {annotations: {lb.hypervisor.io/plan: std-1g}}
    expect: allow
  - name: a large plan
    service: {annotations: {lb.hypervisor.io/plan: std-4g}}
    expect: deny
    mentions: [may not use the plan std-4g, "std-1g, std-2g"]
  - name: a large plan in production
    service: {namespace: live, annotations: {lb.hypervisor.io/plan: std-4g}}
    expect: allow
  - name: a large plan through a class
    service: {annotations: {lb.hypervisor.io/class: big}}
    expect: deny
    mentions: [may not use the plan std-4g]
