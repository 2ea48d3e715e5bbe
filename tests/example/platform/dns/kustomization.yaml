resources:
  - resolver.yaml
configMapGenerator:
  - name: zones
    literals:
      - zone=home.example.com
