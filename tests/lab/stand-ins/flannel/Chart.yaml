apiVersion: v2
name: flannel
description: A stand-in for Flannel, with its names and values, on the reference CNI plugins
version: v0.28.9
