#!/bin/sh
# Succeeds when NODE is Ready with the kubelet of VERSION.
node=$(api "/api/v1/nodes/$NODE?pretty=false" 5 "$ENDPOINT")
case $node in *"\"kubeletVersion\":\"$VERSION"[\"+-]*) ;; *) echo "$NODE does not report $VERSION yet" && exit 1 ;; esac
case $node in *'"type":"Ready","status":"True"'*) ;; *) echo "$NODE is not Ready" && exit 1 ;; esac
