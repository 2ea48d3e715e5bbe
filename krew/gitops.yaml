# The krew manifest, without what `cargo pack` fills in: version, homepage and platforms.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: gitops
spec:
  shortDescription: Guided procedures for Argo CD operators
  description: |
    Argo CD reverts drift, but says nothing about what was never declared or
    must be done by hand. This plugin guides those steps, on a terminal or from
    a script. It installs nothing in the cluster.
  caveats: |
    Reading a repository needs git, and helm or kustomize where it uses them.
    `kubectl gitops link` adds `argocd gitops` and completion.
