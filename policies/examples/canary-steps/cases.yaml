settings: {maxStep: 20}
cases:
  - name: a new Service has no traffic to protect
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":50},{"service":"green","weight":50}]'}}
    expect: allow
  - name: a step at the limit
    old: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":90},{"service":"green","weight":10}]'}}
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":70},{"service":"green","weight":30}]'}}
    expect: allow
  - name: a step past the limit
    old: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":90},{"service":"green","weight":10}]'}}
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":69},{"service":"green","weight":31}]'}}
    expect: deny
    mentions: [from 10% to 31%, at most 30%]
  - name: weights are relative
    old: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":9},{"service":"green","weight":1}]'}}
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":1},{"service":"green","weight":1}]'}}
    expect: deny
  - name: a larger limit
    old: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":90},{"service":"green","weight":10}]'}}
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":50},{"service":"green","weight":50}]'}}
    expect: allow
    settings: {maxStep: 40}
  - name: a rollback from any share
    old: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":0},{"service":"green","weight":100}]'}}
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":100},{"service":"green","weight":0}]'}}
    expect: allow
  - name: listing the canary first does not make it the stable one
    old: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":90},{"service":"green","weight":10}]'}}
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"green","weight":100},{"service":"blue","weight":0}]'}}
    expect: deny
  - name: a first split starts small
    old: {}
    service: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":50},{"service":"green","weight":50}]'}}
    expect: deny
  - name: removing the split
    old: {annotations: {lb.hypervisor.io/traffic-split: '[{"service":"blue","weight":50},{"service":"green","weight":50}]'}}
    service: {}
    expect: allow
