# Applied by hand. No app reads this folder.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ingress-settings
  namespace: kube-system
data:
  trustForwardedHeaders: "true"
