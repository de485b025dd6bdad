#!/bin/sh
# cri METHOD, with a protobuf request on stdin. A host has no crictl, and ctr knows nothing of the CRI's credentials
# and snapshotter. Succeeds on gRPC status 0.
cri() {
  curl -sS --http2-prior-knowledge --noproxy '*' --unix-socket /run/containerd/containerd.sock -D - -o /dev/null \
    -H 'Content-Type: application/grpc' -H 'TE: trailers' --data-binary @- "http://localhost/runtime.v1.$1" |
    grep -aq '^grpc-status: 0'
}

byte() { printf '%b' "\\0$(printf %o "$1")"; }

# The start of a gRPC message of this many bytes, fewer than 128.
frame() { printf '\0\0\0\0' && byte "$1"; }

# Field 1, holding this many bytes.
field() { printf '\n' && byte "$1"; }
