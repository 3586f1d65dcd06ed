apiVersion: v1
kind: Pod
metadata: {name: blue, labels: {colour: blue}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: web
      image: localhost/busybox:test
      args: [sh, -c, "echo blue >/www/index.html && exec /bin/busybox httpd -f -p 8080 -h /www"]
      volumeMounts: [{name: www, mountPath: /www}]
  volumes: [{name: www, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: blue}
spec:
  type: NodePort
  selector: {colour: blue}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Pod
metadata: {name: green, labels: {colour: green}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: web
      image: localhost/busybox:test
      args: [sh, -c, "echo green >/www/index.html && exec /bin/busybox httpd -f -p 8080 -h /www"]
      volumeMounts: [{name: www, mountPath: /www}]
  volumes: [{name: www, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: green}
spec:
  type: NodePort
  selector: {colour: green}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    lb.hypervisor.io/plan: std-1g
    lb.hypervisor.io/traffic-split: '[{"service": "blue", "weight": 100}, {"service": "green", "weight": 0}]'
spec:
  type: LoadBalancer
  selector: {colour: blue}
  ports: [{port: 80, targetPort: 8080}]
