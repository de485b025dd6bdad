apiVersion: v2
name: tigera-operator
description: A stand-in for Calico's operator, with its names and values, on the reference CNI plugins
version: v3.31.7
