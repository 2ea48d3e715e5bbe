apiVersion: apps/v1
kind: Deployment
metadata:
  name: resolver
  labels: {tier: platform}
spec:
  replicas: 1
  selector:
    matchLabels: {app: resolver}
  template:
    metadata:
      labels: {app: resolver}
    spec:
      containers:
        - name: resolver
          image: registry.example.com/resolver:1.11
          ports:
            - {name: http, containerPort: 5353}
