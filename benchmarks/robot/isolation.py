"""Calling a function in a network namespace of its own, which has only loopback and no multicast.

DDS finds its peers by itself, so on the host's network a test could find a real robot.
"""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from functools import cache
from importlib import import_module

SET_FLAGS, UP = 0x8914, 0x1  # SIOCSIFFLAGS and IFF_UP.


@cache
def unshare():
    """The command that makes one, or None where that is not allowed."""
    for flags in ("--net",), ("--map-root-user", "--net"):
        command = ["unshare", *flags]
        probe = [*command, sys.executable, __file__]
        if shutil.which("unshare") and not subprocess.run(probe, capture_output=True).returncode:
            return command
    return None


def isolated(function, *arguments):
    """Its arguments and its result go through JSON."""
    if unshare() is None:
        raise PermissionError("A network namespace cannot be made here.")
    call = json.dumps([function.__module__, function.__name__, arguments], default=str)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [*unshare(), sys.executable, __file__, call]
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


if __name__ == "__main__":
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    if sys.argv[1:]:
        module, name, arguments = json.loads(sys.argv[1])
        print(json.dumps(getattr(import_module(module), name)(*arguments)))
