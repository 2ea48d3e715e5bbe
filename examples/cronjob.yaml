# Hourly checks. Apply examples/rbac/ first, and set the image and REPOSITORY.
apiVersion: v1
kind: ServiceAccount
metadata: {name: gitops-checks, namespace: argocd}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gitops-checks-read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gitops-read}
subjects: [{kind: ServiceAccount, name: gitops-checks, namespace: argocd}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gitops-checks-read, namespace: argocd}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gitops-read}
subjects: [{kind: ServiceAccount, name: gitops-checks, namespace: argocd}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gitops-checks-bootstrap-verify}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gitops-bootstrap-verify}
subjects: [{kind: ServiceAccount, name: gitops-checks, namespace: argocd}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gitops-checks-onboard-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gitops-onboard-node}
subjects: [{kind: ServiceAccount, name: gitops-checks, namespace: argocd}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gitops-checks-crds-check}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gitops-crds-check}
subjects: [{kind: ServiceAccount, name: gitops-checks, namespace: argocd}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gitops-checks-pause, namespace: argocd}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gitops-pause}
subjects: [{kind: ServiceAccount, name: gitops-checks, namespace: argocd}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: gitops-checks, namespace: argocd}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        spec:
          serviceAccountName: gitops-checks
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          volumes: [{name: scratch, emptyDir: {}}]
          containers:
            - name: checks
              image: kubectl-gitops
              env:
                - {name: REPOSITORY, value: "https://git.example.com/homelab.git"}
                - {name: HOME, value: /tmp}
              volumeMounts: [{name: scratch, mountPath: /tmp}]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              command:
                - sh
                - -c
                # Every check runs, and the Job fails if any of them does.
                - |
                  git clone --quiet "$REPOSITORY" "$HOME/checkout" && cd "$HOME/checkout" || exit 2
                  status=0
                  kubectl-gitops pause-heal resume --expired --yes || status=1
                  kubectl-gitops bootstrap verify || status=1
                  kubectl-gitops onboard-node check || status=1
                  kubectl-gitops upgrade-crds --all --check || status=1
                  exit $status
