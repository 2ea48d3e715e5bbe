apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: node-monitors
  namespace: argocd
  annotations:
    argocd.argoproj.io/sync-wave: "2"
spec:
  goTemplate: true
  generators:
    - git:
        repoURL: https://git.example.com/homelab.git
        revision: main
        files:
          - path: values/nodes/aks-node-01.yaml
          - path: values/nodes/ovh-node-1.yaml
          - path: values/nodes/ovh-node-2.yaml
          - path: values/nodes/ovh-node-3.yaml
          - path: values/nodes/ws-node-1.yaml
  template:
    metadata:
      name: "monitor-{{ .node }}"
    spec:
      project: default
      source:
        repoURL: https://git.example.com/homelab.git
        targetRevision: main
        path: charts/node-monitor
        helm:
          valueFiles:
            - "/values/nodes/{{ .path.filename }}"
      destination:
        server: https://kubernetes.default.svc
        namespace: monitoring
      syncPolicy:
        automated:
          prune: true
          selfHeal: true
