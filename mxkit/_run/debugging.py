"""Having QEMU wait for gdb."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._options.option import path_option
from mxkit._run.machine import Machine, Platform
from mxkit._wording import Notify, spell

GDB = path_option("gdb", "QEMU waits for gdb on this Unix socket, with no time limit", "SOCKET")
_LONGEST_SOCKET_PATH = 107


def check_socket(socket: Path, machine: Machine) -> None:
    given = spell(GDB.name, socket)
    if machine.launcher is not None:
        raise MxkitError(f"{given} is for mxkit's own QEMU, which {spell('launcher')} replaces")
    if machine.platform is Platform.HOST:
        server = spell("launcher", "gdbserver localhost:1234 {elf} {args}")
        raise MxkitError(f"{given} is for QEMU; on the host, give {server}")
    if os.path.lexists(socket):
        raise MxkitError(f"{given} exists already; name a new file")
    if not socket.absolute().parent.is_dir():
        raise MxkitError(f"{given}: no such directory")
    if len(bytes(socket.absolute())) > _LONGEST_SOCKET_PATH:
        raise MxkitError(f"{given}: a socket's whole path has at most {_LONGEST_SOCKET_PATH} bytes")


@contextmanager
def waiting_for_gdb(
    command: Sequence[str], machine: Machine, elf: Path, socket: Path, notify: Notify
) -> Iterator[list[str]]:
    """Gives QEMU's command with the options for that, and removes the socket afterwards."""
    qemu, *rest = command
    path = str(socket.absolute())
    options = ["-g", path]
    if machine.platform is Platform.BAREMETAL:
        server = f"socket,id=gdb,server=on,wait=off,path={path.replace(',', ',,')}"
        options = ["-S", "-chardev", server, "-gdb", "chardev:gdb"]
    notify(
        f"waiting for: {shlex.join(['gdb-multiarch', str(elf), '-ex', f'target remote {path}'])}"
    )
    try:
        yield [qemu, *options, *rest]
    finally:
        if socket.is_socket():
            socket.unlink()
