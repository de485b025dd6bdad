#!/bin/bash
# Run on the lab's network: starts a second pair of servers of the root folder $1, on the address $2, which want a
# login. The registry has TLS and takes pushes. Its certificate is left in $3.
set -euo pipefail
mirror=$1 address=$2 certificate=$3

openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=mirror -addext "subjectAltName=IP:$address" \
  -keyout "$mirror/tls.key" -out "$mirror/tls.crt" 2>/dev/null
cp "$mirror/tls.crt" "$certificate"
echo /:reader:planted-mirror >"$mirror/httpd.conf"
cat >"$mirror/htpasswd" <<'END'
reader:$2b$04$labLabLabLabLabLabLabeKQga/AvUXxZSQ2oU59TS2STYW/ms5Ri
END
cat >"$mirror/locked.yaml" <<'END'
version: 0.1
log: {level: error}
storage: {filesystem: {rootdirectory: /registry}}
http: {addr: ":5001", tls: {certificate: /tls.crt, key: /tls.key}}
auth: {htpasswd: {realm: lab, path: /htpasswd}}
END

setsid --fork chroot "$mirror" /usr/bin/docker-registry serve /locked.yaml </dev/null >>registry.log 2>&1
setsid --fork chroot "$mirror" /usr/bin/busybox httpd -f -vv -p "$address:8081" -h /www -c /httpd.conf </dev/null >>files.log 2>&1
for url in "http://$address:8081/debian/Release" "https://$address:5001/v2/"; do
  until [[ $(curl -s --noproxy '*' --cacert "$certificate" -o /dev/null -w '%{http_code}' "$url") == 401 ]]; do
    ((SECONDS < 30)) || { cat files.log registry.log >&2 && exit 1; }
    sleep 0.05
  done
done
