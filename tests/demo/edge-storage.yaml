apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: edge-storage
  namespace: argocd
spec:
  generators:
    - clusters:
        selector:
          matchLabels: {role: edge}
  template:
    metadata:
      name: storage-{{name}}
    spec:
      project: default
      source:
        repoURL: https://git.example.com/homelab.git
        targetRevision: main
        path: platform/storage
      destination: {server: "{{server}}", namespace: default}
      syncPolicy:
        automated: {prune: true, selfHeal: true}
