# Each lookup, on a Service that is not ours.
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: lookups}
spec:
  scope: All
  rules:
    - {code: judged, message: judged, severity: warning, expression: "false"}
    - {code: controller, message: wrong, expression: "lookup.controller() == 'stock'"}
    - {code: installation, message: wrong, expression: "[lookup.installation('tls-secrets'), lookup.installation('x')] == ['true', null]"}
    - {code: labels, message: wrong, expression: "lookup.namespaceLabels('shop').tier == 'gold' && lookup.namespaceLabels('x') == null"}
    - {code: own-labels, message: wrong, expression: "namespaceLabels == {'kubernetes.io/metadata.name': 'default'}"}
    - {code: now, message: wrong, expression: "lookup.now() == 86400"}
    - {code: ownership, message: wrong, expression: "['203.0.113.1', '203.0.113.2'].map(a, lookup.ownership(a)) == ['owned', 'not-owned']"}
    - {code: plan, message: wrong, expression: "['std-1g', 'x'].map(p, lookup.plan(p)) == ['offered', 'not-offered']"}
    - {code: service, message: wrong, expression: "lookup.service('shop', 'db').spec.ports[0].port == 5432 && lookup.service('shop', 'x') == null"}
    - {code: names, message: wrong, expression: "lookup.serviceNames('shop') == ['db']"}
    - {code: address, message: wrong, expression: "lookup.servicesWithAddress('203.0.113.1') == [{'namespace': 'shop', 'name': 'db'}]"}
    - {code: annotation, message: wrong, expression: "['plan', 'lb.hypervisor.io/plan'].all(k, lookup.servicesWithAnnotation(k).map(s, s.value) == ['std-1g'])"}
