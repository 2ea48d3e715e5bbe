# For `bootstrap plan` and `verify`: `get` on each object that the runbook names. These are the example's.
# Without the right to a Secret, its step is `unknown`. A `crds` step needs `crds-check`. A `helm` step needs
# `list` on the Secrets of its namespace, where Helm keeps the release, until an app manages it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gitops-bootstrap-verify, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [ingress-settings, kubectl-gitops-confirmations]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gitops-bootstrap-verify, namespace: postgres}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [postgres]}
