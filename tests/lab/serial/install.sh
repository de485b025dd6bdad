#!/bin/bash
# Replaces Kubernetes programs. Arguments: the version, then their names.
set -euo pipefail
version=$1
shift

for binary in "$@"; do
  url=http://192.0.2.1:8080/files/kubernetes/v$version/bin/linux/amd64/$binary
  curl -fsS -o "/usr/bin/$binary.new" "$url"
  echo "$(curl -fsS "$url.sha256")  /usr/bin/$binary.new" | sha256sum --check --quiet
  chmod +x "/usr/bin/$binary.new"
  mv "/usr/bin/$binary.new" "/usr/bin/$binary"
done
