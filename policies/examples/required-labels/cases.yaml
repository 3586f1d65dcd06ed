cases:
  - name: both labels
    service: {labels: {team: shop, cost-center: "42"}}
    expect: allow
  - name: no labels at all
    expect: deny
    mentions: ["missing: team, cost-center"]
  - name: an empty label
    service: {labels: {team: shop, cost-center: ""}}
    expect: deny
    mentions: ["missing: cost-center"]
  - name: an unrelated edit of a Service that never had them
    old: {}
    service: {labels: {app: web}}
    expect: warn
  - name: removing one
    old: {labels: {team: shop, cost-center: "42"}}
    service: {labels: {team: shop}}
    expect: deny
