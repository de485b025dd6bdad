#!/bin/sh
# From 1.33 a joining control plane's kubelet asks its own API server for a certificate. By the time that is up, the
# kubelet has backed off for as long again; restarted, it asks at once.
(
  exec >/dev/null 2>&1
  while kill -0 $$ && [ ! -e /var/lib/kubelet/pki/kubelet-client-current.pem ]; do
    if curl -fsg --noproxy '*' --max-time 2 --cacert "$PKI/ca.crt" "https://$API_SERVER/readyz"; then
      systemctl restart kubelet
      break
    fi
    sleep 0.3
  done
) &
