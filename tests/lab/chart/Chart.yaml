apiVersion: v2
name: lab-network
description: A routed pod network for nodes on one link, on the reference CNI plugins
version: 1.0.0
