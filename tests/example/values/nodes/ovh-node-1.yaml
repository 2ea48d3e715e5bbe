node: ovh-node-1
site: rented
