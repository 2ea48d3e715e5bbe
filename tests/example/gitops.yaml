version: 1
bootstrap:
  - name: root
    why: Argo CD manages everything else, but someone has to give it the root app.
    root: {path: root-app.yaml}
