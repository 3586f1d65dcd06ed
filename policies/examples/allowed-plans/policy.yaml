# Large plans are for namespaces with the label tier=production.
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: allowed-plans}
spec:
  settings:
    plans: [std-1g, std-2g]
    productionPlans: [std-4g]
  rules:
    - code: plan-not-allowed
      # The built-in policy `schema` reports a missing plan.
      expression: >-
        !has(annotations.plan)
        || annotations.plan in settings.plans
        || (annotations.plan in settings.productionPlans && namespaceLabels.?tier.orValue('') == 'production')
      messageExpression: "'this namespace may not use the plan ' + annotations.plan + '; any may use ' + settings.plans.join(', ')"
      annotation: plan
