cases:
  - name: an unrelated edit
    old: {ports: [5432], labels: {team: x}, annotations: {lb.hypervisor.io/idle-timeout: 1h}}
    service: {ports: [80, 5432], labels: {team: x, app: db}, annotations: {lb.hypervisor.io/idle-timeout: "3600"}}
    expect: warn
    codes: [database, patient, team]
  - name: another bad value of an annotation
    old: {annotations: {lb.hypervisor.io/idle-timeout: 1h}}
    service: {annotations: {lb.hypervisor.io/idle-timeout: 2h}}
    expect: deny
  - name: another bad value of a field
    old: {labels: {team: x}}
    service: {labels: {team: z}}
    expect: deny
  - name: a rule about the user is never excused
    old: {}
    service: {name: gateway}
    user: {username: mallory}
    expect: deny
    mentions: [only for administrators]
  - name: the right user
    service: {name: gateway}
    user: {username: alice, groups: [admins]}
    expect: allow
  - name: a file has no user
    service: {name: gateway}
    expect: warn
    mentions: [was not checked]
