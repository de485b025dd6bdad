#!/bin/sh
# Reads the revision that the restore gave etcd, and a list from this node's API server, which has the one it serves.
record revision && cat "$WORK/revision"
record "the API's revision" && { api '/api/v1/namespaces?limit=1' 5 || true; }
