# shellcheck shell=bash
# The hosting side: a namespace with a kubeconfig for each of the served cluster's ServiceAccounts.
kubectl create namespace tenant
kubectl label namespace tenant pod-security.kubernetes.io/enforce=restricted
for component in controller webhook; do
  kubectl config view --minify --flatten >kubeconfig
  token=$(kubectl --namespace kube-system create token "hypervisor-ccm-$component")
  kubectl --kubeconfig kubeconfig config set-credentials admin --token "$token"
  kubectl --namespace tenant create secret generic "$component" --from-file kubeconfig
done
