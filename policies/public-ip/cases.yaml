# The verdicts are model-labelled, from the panel's annotation reference.
service: {annotations: {lb.hypervisor.io/plan: std-1g}}
facts: {ownedIPs: [203.0.113.10, 203.0.113.11]}
others:
  - {name: first, annotations: {lb.hypervisor.io/plan: std-1g, lb.hypervisor.io/public-ip: 203.0.113.11}}
cases:
  - name: an owned address
    service: {annotations: {lb.hypervisor.io/public-ip: 203.0.113.10}}
    expect: allow
  - name: the address that it has, whatever the list says
    old: {address: 198.51.100.1, annotations: {lb.hypervisor.io/plan: std-1g}}
    service: {annotations: {lb.hypervisor.io/public-ip: 198.51.100.1}}
    expect: allow
  - name: nothing to check ownership against
    facts: {ownedIPs: []}
    service: {annotations: {lb.hypervisor.io/public-ip: 192.0.2.1}}
    expect: warn
    codes: [ownership-unchecked]
  - name: no address
    service: {annotations: {lb.hypervisor.io/public-ip: "203.0.113"}}
    expect: deny
    codes: [invalid-value]
  - name: somebody else's address
    service: {annotations: {lb.hypervisor.io/public-ip: 192.0.2.1}}
    expect: deny
    codes: [address-not-owned]
    mentions: [192.0.2.1]
  - name: the same in the spec
    service: {spec: {loadBalancerIP: 192.0.2.1}}
    expect: deny
    codes: [address-not-owned]
    mentions: [spec.loadBalancerIP]
  - name: an address that another Service pins
    service: {annotations: {lb.hypervisor.io/public-ip: 203.0.113.11}}
    expect: deny
    codes: [address-claimed]
    mentions: [default/first]
  - name: a granted address
    settings: {grants: {default: [203.0.113.8/29]}}
    service: {annotations: {lb.hypervisor.io/public-ip: 203.0.113.10}}
    expect: allow
  - name: another namespace's address
    settings: {grants: {shop: [203.0.113.10]}}
    service: {annotations: {lb.hypervisor.io/public-ip: 203.0.113.10}}
    expect: deny
    codes: [address-not-granted]
  - name: a restored Service that had pinned its address from the pool
    service:
      annotations: {lb.hypervisor.io/public-ip: 192.0.2.1, lb.hypervisor.io/service-uid: 0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10}
    expect: warn
    codes: [address-from-backup]
  - name: its own UID excuses nothing
    service:
      uid: 0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10
      annotations: {lb.hypervisor.io/public-ip: 192.0.2.1, lb.hypervisor.io/service-uid: 0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10}
    expect: deny
    codes: [address-not-owned]
  - name: a copy gets past neither a claim nor a grant
    settings: {grants: {shop: [203.0.113.11]}}
    service:
      annotations: {lb.hypervisor.io/public-ip: 203.0.113.11, lb.hypervisor.io/service-uid: 0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10}
    expect: deny
    codes: [address-claimed, address-not-granted]
