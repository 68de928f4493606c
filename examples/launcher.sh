#!/bin/sh
# A launcher for a machine with its own file system:  --launcher 'examples/launcher.sh {elf} {args}'
# It starts in the case's directory. A folder stands in for the board here; for a real one, the
# three steps become scp, ssh and scp.
set -eu
elf=$1
shift
board=$(mktemp -d)
trap 'rm -r "$board"' EXIT

cp "$elf" "$board/kernel.elf"
cp ./*input.bin "$board"
status=0
(cd "$board" && qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0,vlen=512 kernel.elf "$@") || status=$?
# Status 3 means that the outputs are there and the runtime found a fault.
case $status in 0 | 3) cp "$board"/*output.bin . ;; esac
exit $status
