apiVersion: v2
name: hypervisor-ccm
description: Load balancers and Nodes for clusters on the Hypervisor panel, with a webhook that refuses bad Services
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [cloud-controller-manager, load-balancer, admission-webhook, haproxy, webassembly]
annotations:
  artifacthub.io/license: Apache-2.0
