apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-exporter
  labels: {tier: platform}
spec:
  selector:
    matchLabels: {app: node-exporter}
  template:
    metadata:
      labels: {app: node-exporter}
    spec:
      containers:
        - name: node-exporter
          image: registry.example.com/node-exporter:1.9
          ports:
            - {name: http, containerPort: 9100}
