apiVersion: v1
kind: Secret
metadata: {name: registry, labels: {argocd.argoproj.io/secret-type: repository}}
stringData: {name: registry, type: helm, url: REGISTRY/charts, enableOCI: "true", insecure: "true"}
---
# Nothing is deployed to these two, so nothing connects to them.
apiVersion: v1
kind: Secret
metadata:
  name: east
  labels: {argocd.argoproj.io/secret-type: cluster, env: prod, region: east}
  annotations: {owner: ops}
stringData: {name: East_1, server: "https://127.0.0.1:1", config: "{}"}
---
apiVersion: v1
kind: Secret
metadata:
  name: west
  labels: {argocd.argoproj.io/secret-type: cluster, env: dev}
stringData: {name: west, server: "https://127.0.0.1:2", config: "{}"}
