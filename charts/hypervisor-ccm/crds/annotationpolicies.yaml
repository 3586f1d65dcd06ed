# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: annotationpolicies.lb.hypervisor.io
spec:
  group: lb.hypervisor.io
  names:
    kind: AnnotationPolicy
    plural: annotationpolicies
    singular: annotationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.shortDigest
      name: Digest
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.audit.refused
      name: Refuses
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          CEL rules or a WebAssembly module that validate Services, or the settings of a
          built-in policy.
        properties:
          spec:
            description: >-
              CEL rules or a WebAssembly module that validate Services, or the settings of a
              built-in policy.
            properties:
              exceptions:
                description: Services whose errors are only warnings. No exception lifts deletion-protection.
                items:
                  properties:
                    codes:
                      description: The codes of the errors that it lifts. The default is all of the policy's.
                      items:
                        maxLength: 63
                        minLength: 1
                        type: string
                      maxItems: 64
                      minItems: 1
                      nullable: true
                      type: array
                    expires:
                      description: "When it lapses: a time such as 2030-01-31T18:00:00Z, or a date, which means 00:00 UTC. The default is never."
                      nullable: true
                      pattern: >-
                        ^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt
                        ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?([Zz]|[-+][0-9]{2}:[0-9]{2}))?$
                      type: string
                    name:
                      description: One Service. The default is every Service of the namespace.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: The namespace of the Services that it covers.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    reason:
                      description: Why it was granted. Whoever applies the Service is shown this.
                      maxLength: 1024
                      minLength: 1
                      type: string
                  required:
                  - namespace
                  - reason
                  type: object
                maxItems: 500
                type: array
              judgeRemovals:
                description: |-
                  Lets the policy refuse a deletion, or a change of type away from LoadBalancer. Without it, the policy is not
                  run for a deletion, and its errors about such a change are warnings.
                type: boolean
              mode:
                default: Enforce
                description: |-
                  What an error does. Enforce refuses the Service, Warn shows a warning, Audit only records it, and Disabled does
                  not run the policy.
                enum:
                - Enforce
                - Warn
                - Audit
                - Disabled
                type: string
              module:
                description: >-
                  Where the policy's code is. With neither this nor rules, the object configures
                  the built-in that has its name.
                nullable: true
                properties:
                  configMap:
                    description: A ConfigMap in the webhook's namespace.
                    nullable: true
                    properties:
                      key:
                        default: policy.wasm
                        description: The key in binaryData. A signature is under the same key with .sig added.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  oci:
                    description: An artifact in an OCI registry.
                    nullable: true
                    properties:
                      caBundle:
                        description: PEM certificates to trust for this registry, besides the system's.
                        maxLength: 32768
                        nullable: true
                        type: string
                      plainHTTP:
                        description: Use HTTP without TLS. A registry on a loopback address needs no such setting.
                        nullable: true
                        type: boolean
                      pullSecret:
                        description: The name of a kubernetes.io/dockerconfigjson Secret in the webhook's namespace.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      reference:
                        description: >-
                          A registry and repository with a digest or a tag. A tag is resolved once for
                          each generation of this object.
                        maxLength: 512
                        minLength: 1
                        type: string
                    required:
                    - reference
                    type: object
                  sha256:
                    description: >-
                      The SHA-256 of the module, or of its gzip if it is stored that way. Required
                      with configMap.
                    nullable: true
                    pattern: ^(sha256:)?[0-9a-fA-F]{64}$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of configMap and oci
                  rule: has(self.configMap) != has(self.oci)
                - message: sha256 is required with configMap
                  rule: has(self.sha256) || !has(self.configMap)
              namespaceSelector:
                description: The namespaces that the policy applies to. The default is all of them.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              rules:
                description: >-
                  CEL expressions that a Service must satisfy, in place of a module. Every rule
                  that fails is reported.
                items:
                  properties:
                    annotation:
                      description: "The annotation that the finding points at: a bare key such as source-ranges, or another owner's full key."
                      maxLength: 317
                      minLength: 1
                      nullable: true
                      type: string
                    code:
                      description: Names the rule in findings, metrics and exceptions, such as needs-allow-list.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]+(-[a-z0-9]+)*$
                      type: string
                    expression:
                      description: |-
                        CEL that is true for a good Service. It can read object, oldObject, annotations, oldAnnotations,
                        namespaceLabels, settings and user.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    help:
                      description: How to fix it.
                      maxLength: 600
                      nullable: true
                      type: string
                    message:
                      description: >-
                        What is wrong when the expression is false. Required unless there is a
                        messageExpression.
                      maxLength: 600
                      nullable: true
                      type: string
                    messageExpression:
                      description: CEL that builds the message. If it fails, message is used.
                      maxLength: 4096
                      nullable: true
                      type: string
                    severity:
                      description: The default is error. A warning never refuses a Service.
                      enum:
                      - error
                      - warning
                      - null
                      nullable: true
                      type: string
                  required:
                  - code
                  - expression
                  type: object
                maxItems: 100
                type: array
              scope:
                description: |-
                  What the rules judge. Ours, the default, is the load balancers that our controller serves. All is every Service
                  that reaches the webhook.
                enum:
                - Ours
                - All
                - null
                nullable: true
                type: string
              settings:
                description: Passed to the policy, which says what they mean.
                nullable: true
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-validations:
            - message: set module or rules, not both
              rule: "!has(self.module) || !has(self.rules) || size(self.rules) == 0"
          status:
            nullable: true
            properties:
              audit:
                description: What the running policy makes of the Services that exist.
                nullable: true
                properties:
                  checked:
                    description: How many LoadBalancer Services it applies to.
                    format: int64
                    type: integer
                  examples:
                    description: The first few that it would refuse.
                    items:
                      properties:
                        code:
                          description: The code of its first error.
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - code
                      - name
                      - namespace
                      type: object
                    type: array
                  failed:
                    description: How many of those it gave no answer for, because it trapped or passed a limit.
                    format: int64
                    nullable: true
                    type: integer
                  generation:
                    description: The generation that was tried.
                    format: int64
                    type: integer
                  refused:
                    description: How many of them it would refuse under Enforce if they were created now.
                    format: int64
                    type: integer
                  staleExceptions:
                    description: The exceptions that have expired or match nothing.
                    items:
                      description: An exception that can be removed.
                      properties:
                        index:
                          description: Its place in spec.exceptions, from 0.
                          format: int64
                          type: integer
                        name:
                          nullable: true
                          type: string
                        namespace:
                          type: string
                        state:
                          description: Expired, or Unused if it lifts no error of any Service that exists.
                          enum:
                          - Expired
                          - Unused
                          type: string
                      required:
                      - index
                      - namespace
                      - state
                      type: object
                    type: array
                required:
                - checked
                - generation
                - refused
                type: object
              conditions:
                description: |-
                  Ready is true when every live replica runs this generation. Outdated is true when the module replaces a built-in
                  that is newer. Failing is true when the policy gives no answer for any of the Services that exist.
                  StaleExceptions is true when an exception has expired or matches nothing. CRDOutdated is true when this
                  definition is older than the webhook.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              digest:
                description: The SHA-256 of the running module.
                nullable: true
                type: string
              lastGood:
                description: >-
                  The newest version that any replica has run. A last good copy that the spec
                  does not pin must match it.
                nullable: true
                properties:
                  digest:
                    description: The SHA-256 of its module.
                    type: string
                  generation:
                    format: int64
                    type: integer
                required:
                - digest
                - generation
                type: object
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              replicas:
                description: What each live replica of the webhook runs.
                items:
                  properties:
                    digest:
                      nullable: true
                      type: string
                    name:
                      type: string
                    newerBuiltIn:
                      description: >-
                        The version of this replica's built-in of the same name, if that is newer than
                        the module.
                      nullable: true
                      type: string
                    observedGeneration:
                      description: The generation that it last tried to load.
                      format: int64
                      type: integer
                    problem:
                      description: Why the observed generation is not in force.
                      nullable: true
                      properties:
                        message:
                          type: string
                        reason:
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    runningGeneration:
                      description: The generation that it runs. Absent if none has ever loaded.
                      format: int64
                      nullable: true
                      type: integer
                    signedBy:
                      nullable: true
                      type: string
                    version:
                      nullable: true
                      type: string
                  required:
                  - name
                  - observedGeneration
                  type: object
                type: array
              shortDigest:
                description: The start of the digest, for tables.
                nullable: true
                type: string
              signedBy:
                description: >-
                  The trusted key that signed the running module, by its file's name and its
                  fingerprint.
                nullable: true
                type: string
              version:
                description: The version that the running module gives for itself.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: AnnotationPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
