# shellcheck shell=bash
# What helps to explain a failure.
set +e
kubectl get nodes,pods,services --all-namespaces --output wide
kubectl get events --all-namespaces --field-selector type=Warning
kubectl get pods --all-namespaces --no-headers | while read -r namespace pod _; do
  kubectl logs --namespace "$namespace" "$pod" --tail 25 --prefix
done
