# Every command needs these two. They are all that `audit apps` and `pause-heal status` need.
# Where all apps are in Argo CD's namespace, a RoleBinding there will do for the ClusterRole.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gitops-read}
rules:
  - {apiGroups: [argoproj.io], resources: [applications, applicationsets], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gitops-read, namespace: argocd}
rules:
  - {apiGroups: [argoproj.io], resources: [appprojects], verbs: [get, list]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [argocd-cm, argocd-cmd-params-cm]}
