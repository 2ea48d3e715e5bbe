version: 1
bootstrap:
  - name: argocd-crds
    apply: {url: SERVER/crds.yaml}
  - name: argocd
    why: Nothing else can install Argo CD.
    helm:
      release: argocd
      namespace: argocd
      repo: CHARTS
      chart: argo-cd
      version: 1.0.0
      valueFiles: [bootstrap/values.yaml]
      values: {replicas: 2}
  - name: behind-ingress
    patch:
      kind: ConfigMap
      namespace: argocd
      name: argocd-cmd-params-cm
      merge: {data: {server.insecure: "true"}}
      restart: [deployment/argocd-server]
  - name: server-up
    wait: {rollout: deployment/argocd-server, namespace: argocd}
  - name: traefik
    apply: {path: bootstrap/traefik}
  - name: operator-crds
    crds: {app: operator}
  - name: oauth
    secret:
      namespace: auth
      name: oauth2-proxy
      keys:
        cookie: {generate: {bytes: 32, encoding: base64url}}
  - name: label-namespace
    run:
      command: [kubectl, label, namespace, auth, tier=edge]
      check: [sh, -c, "kubectl get namespace -l tier=edge -o name | grep -q ."]
  - name: dns
    manual:
      instructions: Point the wildcard record at the ingress.
  - name: root
    root: {path: root.yaml}
