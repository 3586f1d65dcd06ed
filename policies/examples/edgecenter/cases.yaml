old: {address: 203.0.113.7}
cases:
  - name: anything goes at creation
    old: null
    service: {annotations: {loadbalancer.edgecenter.com/network-id: a, loadbalancer.edgecenter.com/class: b}}
    expect: allow
  - name: and until the load balancer exists
    old: {address: null}
    service: {annotations: {loadbalancer.edgecenter.com/network-id: a}}
    expect: allow
  - name: the networks are fixed
    old: {annotations: {loadbalancer.edgecenter.com/network-id: a, loadbalancer.edgecenter.com/floating-network-id: a}}
    service: {annotations: {loadbalancer.edgecenter.com/network-id: b}}
    expect: deny
    codes: [fixed-after-creation, fixed-after-creation]
  - name: three keys apply in part
    service:
      annotations:
        loadbalancer.edgecenter.com/class: a
        loadbalancer.edgecenter.com/subnet-id: a
        service.beta.kubernetes.io/edgecenter-internal-load-balancer: "true"
    expect: warn
    codes: [applies-in-part, applies-in-part, applies-in-part]
  - name: two keys cost the listener
    service:
      annotations:
        loadbalancer.edgecenter.com/x-forwarded-for: "true"
        loadbalancer.edgecenter.com/default-tls-container-ref: a
    expect: warn
    mentions: [recreates the listener, may recreate the listener]
  - name: timeouts and save-floating change freely
    service:
      annotations:
        loadbalancer.edgecenter.com/timeout-client-data: "50000"
        loadbalancer.edgecenter.com/timeout-member-data: "50000"
        loadbalancer.edgecenter.com/timeout-member-connect: "5000"
        loadbalancer.edgecenter.com/save-floating: "true"
    expect: allow
  - name: a timeout with a unit
    service: {annotations: {loadbalancer.edgecenter.com/timeout-client-data: 50s}}
    expect: deny
    codes: [invalid-value]
