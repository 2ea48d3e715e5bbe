apiVersion: apps/v1
kind: Deployment
metadata:
  name: proxy
  labels: {tier: platform}
spec:
  replicas: 1
  selector:
    matchLabels: {app: proxy}
  template:
    metadata:
      labels: {app: proxy}
    spec:
      containers:
        - name: proxy
          image: registry.example.com/proxy:3.1
          ports:
            - {name: http, containerPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: proxy
spec:
  selector: {app: proxy}
  ports:
    - {name: http, port: 8080}
