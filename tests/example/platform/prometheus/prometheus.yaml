apiVersion: apps/v1
kind: Deployment
metadata:
  name: prometheus
  labels: {tier: platform}
spec:
  replicas: 1
  selector:
    matchLabels: {app: prometheus}
  template:
    metadata:
      labels: {app: prometheus}
    spec:
      containers:
        - name: prometheus
          image: registry.example.com/prometheus:3.5
          ports:
            - {name: http, containerPort: 9090}
---
apiVersion: v1
kind: Service
metadata:
  name: prometheus
spec:
  selector: {app: prometheus}
  ports:
    - {name: http, port: 9090}
