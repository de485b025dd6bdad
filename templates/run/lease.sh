#!/bin/sh
# One run at a time. OWNER describes this one. A lease is a lock on a file, so it ends with the script that holds it.
umask 077
mkdir -p /run/kubelift-lease
cd /run/kubelift-lease || exit

says() { [ "$(cat "$1" 2>/dev/null)" = "$OWNER" ]; }

# hold [again]: ends when the connection closes, or after 30 s without a heartbeat.
hold() {
  # After a dropped connection our own last script may still hold it.
  if says owner; then echo $$ >turn; fi
  exec 9>>lock
  flock -w 1 9 || { echo "busy $(cat owner)" >&2 && exit 1; }
  if [ $# -gt 0 ] && [ -s last ] && ! says last; then echo "overtaken $(cat last)" >&2 && exit 1; fi
  printf '%s\n' "$OWNER" >owner
  echo $$ >turn
  echo held >&2
  quiet=0
  while [ $quiet -lt 120 ] && read -r holder <turn && [ "$holder" = $$ ]; do
    if [ -e beat ]; then rm beat && quiet=0; else quiet=$((quiet + 1)); fi
    printf '\n' >&2
    sleep 0.25 9>&-
  done
}

# Only a run that has got the lease everywhere sends one, so `last` names the last that may have changed something.
beat() {
  says owner && ! flock -n lock true || exit 1
  says last || cp owner last
  : >beat
}
