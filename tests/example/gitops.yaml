version: 1
bootstrap:
  - name: argocd-behind-ingress
    why: The ingress terminates TLS.
    patch:
      kind: ConfigMap
      namespace: argocd
      name: argocd-cmd-params-cm
      merge: {data: {server.insecure: "true"}}
  - name: ingress-settings
    why: The distribution reads this before any app is synced.
    apply: {path: bootstrap/ingress-settings.yaml}
  - name: database-password
    why: Git must not hold it.
    secret:
      namespace: postgres
      name: postgres
      keys:
        password: {generate: {bytes: 24}}
  - name: root
    why: Argo CD manages everything else, but someone has to give it the root app.
    root: {path: root-app.yaml}
