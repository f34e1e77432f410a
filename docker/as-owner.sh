#!/bin/sh
# Runs its arguments as the owner of the scenarios, so that what it stores is that user's.
set -eu

user=$(stat --format=%u /scenarios)
group=$(stat --format=%g /scenarios)
if [ -d /results ]; then
    # Docker makes a folder that is missing, and gives it to root.
    [ "$(stat --format=%u /results)" != 0 ] || chown "$user:$group" /results
else
    # The program must be able to connect to the downstreams' socket.
    umask 0
fi
exec setpriv --reuid="$user" --regid="$group" --clear-groups --inh-caps=+sys_nice --ambient-caps=+sys_nice "$@"
