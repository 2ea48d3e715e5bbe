apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: exporter-{{ .Values.node }}
  labels:
    release: prometheus
spec:
  selector:
    matchLabels: {app: node-exporter}
  podMetricsEndpoints:
    - port: http
      relabelings:
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_node_name], regex: {{ .Values.node | quote }}}
        - {targetLabel: site, replacement: {{ .Values.site | quote }}}
