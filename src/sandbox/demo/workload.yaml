apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: $NAME
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: registry.example.com/$NAME:2.3
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: $NAME
spec:
  type: LoadBalancer
  selector: {app: web}
  ports:
    - port: 443
