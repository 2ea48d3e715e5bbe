replicas: 1
tag: "11.0"
