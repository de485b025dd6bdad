#!/bin/sh
# From 1.33, a joining control plane's kubelet asks its own API server for a certificate. The kubelet backs off while it
# waits for that server, and again while it waits for the certificate. A restart after each wait ends the back-off.
(
  exec >/dev/null 2>&1
  lacks_certificate() { kill -0 $$ && [ ! -e /var/lib/kubelet/pki/kubelet-client-current.pem ]; }
  while lacks_certificate; do
    if curl -fsg --noproxy '*' --max-time 2 --cacert "$PKI/ca.crt" "https://$API_SERVER/readyz"; then
      systemctl restart kubelet
      break
    fi
    sleep 0.3
  done
  while lacks_certificate; do sleep 0.1; done
  # Otherwise the kubelet may list its pods before the Services. Those pods fail, and are tried again only after 10 s.
  if kill -0 $$ && grep -qF "//$API_SERVER" /etc/kubernetes/kubelet.conf; then systemctl restart kubelet; fi
) &
