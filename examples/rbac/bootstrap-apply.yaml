# With `bootstrap-verify`, for `bootstrap apply` on the example's runbook. A runbook that installs Argo CD
# or creates namespaces needs more than a Role can give; the first run is usually cluster-admin's.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gitops-bootstrap-apply, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch], resourceNames: [ingress-settings]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gitops-bootstrap-apply, namespace: postgres}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [patch], resourceNames: [postgres]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gitops-bootstrap-apply, namespace: argocd}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [patch], resourceNames: [argocd-cmd-params-cm]}
  - {apiGroups: [argoproj.io], resources: [applications], verbs: [create, patch]}
  # To check that the controllers run.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list]}
