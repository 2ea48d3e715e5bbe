apiVersion: v2
name: node-monitor
version: 0.1.0
