apiVersion: apps/v1
kind: Deployment
metadata:
  name: grafana
  labels: {tier: platform}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: grafana}
  template:
    metadata:
      labels: {app: grafana}
    spec:
      containers:
        - name: grafana
          image: registry.example.com/grafana:{{ .Values.tag }}
          ports:
            - {name: http, containerPort: 3000}
