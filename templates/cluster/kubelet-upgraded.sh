#!/bin/sh
# Succeeds when NODE is Ready with the kubelet of VERSION.
object=$(api "/api/v1/nodes/$NODE?pretty=false" 5 "$ENDPOINT")
case $object in *"\"kubeletVersion\":\"$VERSION"[\"+-]*) ;; *) echo "$NODE does not report $VERSION yet" && exit 1 ;; esac
case $object in *'"type":"Ready","status":"True"'*) ;; *) echo "$NODE is not Ready" && exit 1 ;; esac
