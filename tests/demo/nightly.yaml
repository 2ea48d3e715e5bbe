apiVersion: example.com/v1
kind: Backup
metadata: {name: nightly, namespace: postgres}
spec: {keepDays: 30}
