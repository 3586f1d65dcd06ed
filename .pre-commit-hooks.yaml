- id: hypervisor-check
  name: Check load balancer Services
  description: Runs the policies of hypervisor-webhook, which must be on PATH, on the repository's manifests.
  # A split's children may stand in files that the commit does not touch, so the whole repository is read.
  entry: hypervisor-webhook check .
  pass_filenames: false
  language: system
  files: \.(ya?ml|json)$
