# In one change of traffic-split, a canary may gain only so many points of the traffic. The first child of the
# stored split is the stable one, and whatever it gains is a rollback. The example canary-steps, in Rust, also covers
# the splits of routing rules.
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: largest-canary-step}
spec:
  settings:
    maxStep: 20
  rules:
    - code: step-too-large
      # `[value].all(name, ...)` gives a value a name. Shares are in hundredths of a point.
      expression: |
        oldObject == null ||
        [oldAnnotations[?'traffic-split'].orValue([])].all(before,
          [annotations[?'traffic-split'].orValue([])].all(after,
            after.all(child,
              child.service == (before + after)[0].service ||
              10000 * child.weight / after.map(c, c.weight).sum() <= 100 * settings.maxStep +
                before.filter(c, c.service == child.service).map(c, 10000 * c.weight / before.map(b, b.weight).sum()).sum()
        )))
      messageExpression: "'a canary may gain at most %d points of the traffic in one change'.format([settings.maxStep])"
      annotation: traffic-split
