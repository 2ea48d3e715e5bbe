# Every machine, and what it is for.
nodes:
  - name: aks-node-01
    site: cloud
    address: 192.0.2.10
  - name: ovh-node-1
    site: rented
    address: 192.0.2.11
  - name: ovh-node-2
    site: rented
    address: 192.0.2.12
  - name: ovh-node-3
    site: rented
    address: 192.0.2.13
  - name: ws-node-1
    site: home
    address: 192.0.2.14
