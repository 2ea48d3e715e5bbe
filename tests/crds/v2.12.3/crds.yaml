# Stand-ins for the CRDs of Argo CD 2.12.3. They declare only the fields whose presence the plugins
# detect, with their siblings, and keep everything else as it is written.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: applications.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Application, plural: applications, shortNames: [app]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                syncPolicy:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    automated:
                      type: object
                      properties:
                        prune: {type: boolean}
                        selfHeal: {type: boolean}
                        allowEmpty: {type: boolean}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: appprojects.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: AppProject, plural: appprojects, shortNames: [appproj]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                syncWindows:
                  type: array
                  items:
                    type: object
                    properties:
                      kind: {type: string}
                      schedule: {type: string}
                      duration: {type: string}
                      timeZone: {type: string}
                      manualSync: {type: boolean}
                      applications: {type: array, items: {type: string}}
                      namespaces: {type: array, items: {type: string}}
                      clusters: {type: array, items: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: applicationsets.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: ApplicationSet, plural: applicationsets, shortNames: [appset]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                generators:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
