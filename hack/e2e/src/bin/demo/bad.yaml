apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    lb.hypervisor.io/plan: std-1g
    lb.hypervisor.io/backend-protocol: http
    lb.hypervisor.io/public-ip: 203.0.113.99
    lb.hypervisor.io/routing-rules: '[{"port": 8080, "match": "path", "value": "/api"}]'
    lb.hypervisor.io/traffic-split: '[{"service": "blue", "weight": "90%"}, {"service": "green", "weight": 10}]'
spec:
  type: LoadBalancer
  ports: [{port: 80}]
