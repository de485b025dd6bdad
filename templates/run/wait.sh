#!/bin/sh
# Repeats the script that `payload` prints until it succeeds, and says whenever its answer changes.
# The script finds in BEGAN when the wait began, and ends it by exiting with HOPELESS.
end=$(($(date +%s) + DEADLINE))
BEGAN=$(date -u +%FT%TZ)
export BEGAN
check="{ $(payload)
} </dev/null"
last=
until said=$(printf '%s\n' "$check" | timeout "$ATTEMPT" sh -s 2>&1); do
  [ $? != "$HOPELESS" ] || { printf '%s\n' "$said" >&2 && exit 1; }
  [ "$said" = "$last" ] || printf '%s\n' "$said" >&2
  last=$said
  if [ "$(date +%s)" -ge "$end" ]; then
    echo "gave up after $DEADLINE s" >&2
    exit 1
  fi
  # Ends this loop if nobody is listening any more.
  printf '\n' >&2
  sleep 0.4
done
