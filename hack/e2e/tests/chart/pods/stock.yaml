# Has the names, rights and mounts of the panel's own controller. It holds the Lease and does nothing else.
apiVersion: v1
kind: ServiceAccount
metadata: {name: cloud-controller-manager, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cloud-controller-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: cloud-controller-manager, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cloud-controller-manager, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: cloud-controller-manager}
  template:
    metadata:
      labels: {app: cloud-controller-manager}
    spec:
      serviceAccountName: cloud-controller-manager
      tolerations: [{operator: Exists}]
      containers:
        - name: manager
          image: localhost/stock:test
          args:
            - --leader-elect-resource-name=cloud-controller-manager
            - --controllers=ttl-controller
            - --secure-port=0
          volumeMounts:
            - {name: config, mountPath: /etc/cloud-config}
            - {name: token, mountPath: /etc/controller}
      volumes:
        - {name: config, configMap: {name: cloud-controller-manager-config}}
        - {name: token, secret: {secretName: cluster-controller-token}}
