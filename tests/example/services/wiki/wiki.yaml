apiVersion: apps/v1
kind: Deployment
metadata:
  name: wiki
  labels: {tier: service}
spec:
  replicas: 1 # enough for one household
  selector:
    matchLabels: {app: wiki}
  template:
    metadata:
      labels: {app: wiki}
    spec:
      containers:
        - name: wiki
          image: registry.example.com/wiki:2.5
          ports:
            - {name: http, containerPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: wiki
spec:
  selector: {app: wiki}
  ports:
    - {name: http, port: 8080}
