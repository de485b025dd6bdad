apiVersion: v2
name: kruise
description: A stand-in for OpenKruise, which only adopts and counts the pods of its DaemonSets
version: 1.8.3
