#!/usr/bin/env bash
# launch.sh SIMULATOR [key=value]...: a simulator reads its arguments as +key=value.
set -eu
simulator=$1
shift
exec "$simulator" "${@/#/+}"
