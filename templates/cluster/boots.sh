#!/bin/sh
# Tells NODE's next boot from this one, through its annotation NOTE.
object=$(api "/api/v1/nodes/$NODE?pretty=false" 5)
boot=$(printf '%s\n' "$object" | sed -n 's/.*"bootID":"\([^"]*\)".*/\1/p')

note_boot() { kubectl annotate node "$NODE" --overwrite "$NOTE=$boot"; }

has_rebooted() {
  case $object in *"\"$NOTE\":\"$boot\""*) echo "it has not rebooted yet" && return 1 ;; esac
  case $object in *'"type":"Ready","status":"True"'*) ;; *) echo "it is not Ready" && return 1 ;; esac
}
