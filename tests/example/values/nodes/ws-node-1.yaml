node: ws-node-1
site: home
