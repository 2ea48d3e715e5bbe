node: aks-node-01
site: cloud
