#!/bin/sh
# Starts the script that `payload` prints, apart from this session, and follows it to its end.
# Sent again after a lost connection, it only follows.
runs=/run/kubelift/runs
step=$runs/$RUN/$NUMBER
log=/var/log/kubelift/$RUN/$NUMBER.log
umask 077
# The logs outlive a reboot, and what is under /run does not.
if [ -d "${log%/*}" ] && [ ! -d "$runs/$RUN" ]; then mkdir -p "$runs/$RUN/.rebooted"; fi
if [ -e "$log" ] && [ ! -d "$step" ]; then
  echo "the host rebooted during this step" >&2
  exit 1
fi
mkdir -p "$runs/$RUN" "${log%/*}" "$step"

for other in "$runs"/*; do
  if [ "$other" != "$runs/$RUN" ] && [ -e "$other/lock" ] && ! flock -w 1 "$other/lock" true; then
    echo "another kubelift run is changing this host" >&2
    exit 1
  fi
done

exec 8>>"$runs/$RUN/lock" 9>>"$step/lock"
if flock -n 9 && [ ! -e "$step/title" ]; then
  flock -s 8
  payload >"$step/script"
  printf '%s\n' "$TITLE" | tee "$step/title" | sed 's/^/# /' >"$log"
  cat >"$step/keeper" <<'KEEPER'
[ -z "$2" ] || exec >"$1/out"
(umask 022 && exec sh "$1/script") 8>&- 9>&-
echo $? >"$1/status"
rm -f "$1/script"
KEEPER
  # The keeper inherits both locks. Its own scope keeps logind from ending it with the session.
  setsid systemd-run --quiet --scope sh "$step/keeper" "$step" "$CAPTURE" >>"$log" 2>&1 &
fi
exec 8>&- 9>&-

flock "$step/lock" true &
tail -n +2 -s 0.02 -f --pid=$! "$log" >&2
[ ! -e "$step/out" ] || cat "$step/out"
status=$(cat "$step/status" 2>/dev/null) || { echo "the step was ended on the host before it finished" >&2 && status=1; }
if [ "$status" != 0 ]; then
  # On a full disk the step's own words did not reach its log.
  df -Pk / /usr /var/log /var/lib /var/lib/containerd /run 2>/dev/null | awk 'NR > 1 && $4 < 20480 && !seen[$6]++ { print "No space left on device, or nearly none: " $6 }' >&2
  [ ! -e "$runs/$RUN/.rebooted" ] || echo "the host rebooted during this run" >&2
fi
exit "$status"
