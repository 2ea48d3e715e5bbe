apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  labels: {tier: database}
spec:
  replicas: 1
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      containers:
        - name: postgres
          image: registry.example.com/postgres:17
          env:
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: postgres, key: password}
          ports:
            - {name: http, containerPort: 5432}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        storageClassName: local-disk
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
