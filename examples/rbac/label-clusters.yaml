# With `clusters`, for `onboard-cluster add`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gitops-label-clusters, namespace: argocd}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, patch]}
  # To refresh the sets and their apps.
  - {apiGroups: [argoproj.io], resources: [applications, applicationsets], verbs: [patch]}
