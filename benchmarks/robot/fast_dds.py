"""A ROS 2 peer that shares no code with ours: Fast DDS, and the message definitions of rosbags."""

import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
from rosbags.typesys import Stores, get_typestore

TYPES = get_typestore(Stores.ROS2_HUMBLE)
LACKING = "This needs a C++ compiler and Fast DDS 2. On Debian: apt install g++ libfastrtps-dev"


def can_build():
    return bool(shutil.which("c++")) and Path("/usr/include/fastrtps").is_dir()


def build(folder):
    source, binary = Path(__file__).with_name("relay.cpp"), Path(folder, "relay")
    libraries = "-lfastrtps", "-lfastcdr", "-pthread"
    subprocess.run(["c++", "-std=c++17", source, "-o", binary, *libraries], check=True)
    return binary


def message(kind, **given):
    """A nested message is given as a dict. What is left out is zero, or empty."""
    values = {}
    for name, (nesting, detail) in TYPES.fielddefs[kind][1]:
        if nesting.name == "NAME":
            values[name] = message(detail, **given.get(name, {}))
        elif nesting.name == "BASE":
            values[name] = given.get(name, "" if detail[0] == "string" else 0)
        else:
            (_, (element, _)), size = detail
            values[name] = np.array(given.get(name, [0] * size), element)
    return TYPES.types[kind](**values)


class Peer:
    """`publishes` and `subscribes` give each topic's type. `heard` lists each one's messages."""

    def __init__(self, binary, domain, publishes, subscribes):
        self._topics, self.heard = publishes | subscribes, {name: [] for name in subscribes}
        command = [binary, str(domain)]
        for name, kind in self._topics.items():
            on_wire = kind.replace("/msg/", "::msg::dds_::") + "_"
            command += ["pub" if name in publishes else "sub", f"rt/{name}", on_wire]
        pipe = subprocess.PIPE
        self._relay = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._relay.stdin.close()
        self._relay.wait()

    def publish(self, topic, **given):
        kind = self._topics[topic]
        data = bytes(TYPES.serialize_cdr(message(kind, **given), kind))
        print(list(self._topics).index(topic), data.hex(), file=self._relay.stdin)

    def _listen(self):
        for line in self._relay.stdout:
            number, digits = line.split()
            name, kind = list(self._topics.items())[int(number)]
            self.heard[name].append(TYPES.deserialize_cdr(bytes.fromhex(digits), kind))
