# With `bootstrap-verify`, for `bootstrap apply` on the example's runbook. A runbook that installs
# Argo CD itself creates ClusterRoles, and so needs cluster-admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gitops-bootstrap-apply}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
  - {apiGroups: [""], resources: [namespaces, secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [patch], resourceNames: [postgres]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gitops-bootstrap-apply, namespace: argocd}
rules:
  - {apiGroups: [argoproj.io], resources: [applications], verbs: [create, patch]}
  # To check that the controllers run.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list]}
