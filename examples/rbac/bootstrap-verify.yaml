# For `bootstrap plan` and `verify`: `get` on each object that the runbook names. These are the names
# in the example's runbook. Without the right to a Secret, its step is `unknown`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gitops-bootstrap-verify}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [ingress-settings, kubectl-gitops-confirmations]}
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [postgres]}
