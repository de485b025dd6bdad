#!/bin/sh
# If SERVICE does not take its new files, it gets the previous ones again, by RELOAD.
undo() {
  [ "$1" != 0 ] && [ -e "/var/lib/kubelift/pending/$SERVICE" ] || return 0
  journalctl --quiet --no-pager --output cat --lines 6 --unit "$SERVICE" | cut -c1-400
  put_files_back "$SERVICE"
  systemctl reset-failed "$SERVICE"
  systemctl "$RELOAD" "$SERVICE"
  rm -f "/var/lib/kubelift/pending/$SERVICE"
  ! command -v bring_back >/dev/null || bring_back
}
trap 'undo $?' EXIT

# containerd starts also where its CRI plugin has failed.
runtime_serves() { ctr plugins ls | awk '$2 == "cri" && $NF == "ok" { ok = 1 } END { exit !ok }'; }

# kubelet_serves ADDRESS: three times in a row, because one that refuses its settings may listen for a moment.
kubelet_serves() {
  answers=0
  for _ in $(seq 90); do
    [ "$(systemctl show --value -p NRestarts kubelet)" = 0 ] || break
    # With 35 the handshake has failed, as it does until a serving certificate is approved.
    if curl -sgk --noproxy '*' --max-time 2 -o /dev/null "https://$1/healthz" || [ $? = 35 ]; then answers=$((answers + 1)); else answers=0; fi
    [ $answers -lt 3 ] || return 0
    sleep 1
  done
  echo "the kubelet does not come up"
  return 1
}
