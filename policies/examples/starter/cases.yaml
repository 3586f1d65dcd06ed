# A case is the Service default/web, a LoadBalancer on port 80, unless it says otherwise.
cases:
  - name: a team label is enough
    service: {labels: {team: shop}}
    expect: allow
  - name: no team
    expect: deny
    codes: [no-team]
  - name: an exempt namespace
    settings: {exemptNamespaces: [default]}
    expect: allow
