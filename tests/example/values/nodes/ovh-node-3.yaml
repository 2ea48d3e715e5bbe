node: ovh-node-3
site: rented
