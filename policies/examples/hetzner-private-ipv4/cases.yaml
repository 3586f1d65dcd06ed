settings: {network: 10.0.0.0/16}
others:
  - {name: db, namespace: bank, annotations: {load-balancer.hetzner.cloud/private-ipv4: 10.0.0.5}}
  - {name: mail, address: 10.0.0.6}
cases:
  - {name: no annotation, expect: allow}
  - name: a free address
    service: {annotations: {load-balancer.hetzner.cloud/private-ipv4: 10.0.0.4}}
    expect: allow
  - name: an IPv6 address
    service: {annotations: {load-balancer.hetzner.cloud/private-ipv4: "fd00::4"}}
    expect: deny
    codes: [not-an-address]
  - name: another network
    service: {annotations: {load-balancer.hetzner.cloud/private-ipv4: 10.1.0.4}}
    expect: deny
    codes: [outside-network]
  - name: the network's own address
    service: {annotations: {load-balancer.hetzner.cloud/private-ipv4: 10.0.0.0}}
    expect: deny
    codes: [outside-network]
  - name: asked for by another Service
    service: {annotations: {load-balancer.hetzner.cloud/private-ipv4: 10.0.0.5}}
    expect: deny
    mentions: [bank/db]
  - name: held by another Service
    service: {annotations: {load-balancer.hetzner.cloud/private-ipv4: 10.0.0.6}}
    expect: deny
    mentions: [default/mail]
