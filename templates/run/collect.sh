#!/bin/sh
# Waits for objects in DIR, and prints them.
until [ -e "$DIR/rendered" ]; do
  # Ends this loop if nobody is listening any more.
  printf '\n' >&2
  sleep 0.2
done
touch "$DIR/taken"
cat "$DIR/rendered"
