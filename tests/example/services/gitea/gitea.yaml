apiVersion: apps/v1
kind: Deployment
metadata:
  name: gitea
  labels: {tier: service}
spec:
  replicas: 1
  selector:
    matchLabels: {app: gitea}
  template:
    metadata:
      labels: {app: gitea}
    spec:
      containers:
        - name: gitea
          image: registry.example.com/gitea:1.24
          ports:
            - {name: http, containerPort: 3000}
---
apiVersion: v1
kind: Service
metadata:
  name: gitea
spec:
  selector: {app: gitea}
  ports:
    - {name: http, port: 3000}
