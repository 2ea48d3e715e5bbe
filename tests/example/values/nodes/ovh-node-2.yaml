node: ovh-node-2
site: rented
