apiVersion: v2
name: cilium
description: A stand-in for Cilium, with its names and values, on the reference CNI plugins
version: 1.19.6
