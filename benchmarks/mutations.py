"""2,000 seeded mutations of the zoo's checkpoints, and 2,000 of its recipes, in 2 GB of memory.

Each must load, and then work, or raise OptionZooError. Half of the checkpoints get their
checksum made right again, so that the damage reaches the parser.
"""

import argparse
import hashlib
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import option_zoo
from option_zoo.runtime.actor import Actor
from option_zoo.storage.zoo import locate
from option_zoo.training.run.recipe import RECIPES, read_recipe

TOKEN = re.compile(rb'"[^"\n]*"|-?\d[\d.e-]*|true|false|null')
VALUES = [
    *b'-1 0 1 7 0.5 1e-300 1e38 1e308 1e999 nan NaN inf null true [] {} "" "\\ud800" "F64"'.split(),
    *(b"9" * digits for digits in (5, 7, 10, 19, 40, 5000)),
    b'"\\u001b[2J"',
    b'"../../x"',
    b"[" * 10_000 + b"]" * 10_000,
    b"[" + b"1," * 100_000 + b"1]",
    b"{" + b"a." * 16_000 + b"a=1}",
]


def mutated(data: bytes, rng: random.Random) -> bytes:
    at, size, kind = rng.randrange(len(data)), rng.choice((1, 1, 4, 60, 2000)), rng.randrange(8)
    if kind < 4 and (tokens := list(TOKEN.finditer(data))):  # One value for another.
        old, other = rng.choices(tokens, k=2)
        return data[: old.start()] + (rng.choice(VALUES) if kind else other[0]) + data[old.end() :]
    middle = {4: b"", 5: rng.randbytes(size), 6: data[at : at + size] * 2}.get(kind)
    return data[:at] if middle is None else data[:at] + middle + data[at + size :]


def mutated_weights(data: bytes, rng: random.Random) -> bytes:
    """The header is small, so it is aimed at."""
    end, choice = 8 + int.from_bytes(data[:8], "little"), rng.random()
    if choice < 0.1:
        return rng.getrandbits(rng.choice((8, 16, 27, 64))).to_bytes(8, "little") + data[8:]
    if choice < 0.6:
        header = mutated(data[8:end], rng)
        return len(header).to_bytes(8, "little") + header + data[end:]
    return mutated(data, rng)


def checkpoint(folder: Path, seed: int) -> Callable[[], None]:
    rng, names = random.Random(seed), option_zoo.list_models()
    shutil.copytree(locate(rng.choice(names)), folder, dirs_exist_ok=True)
    config, weights = folder / "config.json", folder / "model.safetensors"
    if seed % 2 == 0 and rng.random() < 0.8:
        config.write_bytes(mutated(config.read_bytes(), rng))
    else:
        before = weights.read_bytes()
        weights.write_bytes(after := mutated_weights(before, rng))
        old, new = (hashlib.sha256(each).hexdigest().encode() for each in (before, after))
        config.write_bytes(config.read_bytes().replace(old, new if seed % 2 else old))

    def attempt() -> None:
        actor = Actor(option_zoo.load(folder).hierarchy, None)
        obs = np.eye(1, actor.observation.size, dtype=np.float32)
        actor.step(obs, np.zeros((1, actor.state_size), np.float32))

    return attempt


def recipe(folder: Path, seed: int) -> Callable[[], None]:
    rng, path = random.Random(seed), folder / "mutated.toml"
    path.write_bytes(mutated(rng.choice(sorted(RECIPES.glob("*.toml"))).read_bytes(), rng))
    return lambda: read_recipe(path).to_toml()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="40 of each")
    count = 40 if parser.parse_args().smoke else 2000
    failures = 0
    torch.set_num_threads(1)
    option_zoo.load("taxi-famp-4opt")
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    for make in (checkpoint, recipe):
        outcomes, slowest = Counter(), 0.0
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(count):
                attempt, began = make(Path(folder), seed), time.perf_counter()
                signal.alarm(10)  # Ends the process.
                try:
                    attempt()
                    outcomes["loaded"] += 1
                except option_zoo.OptionZooError:
                    outcomes["refused"] += 1
                except Exception as error:
                    outcomes[f"FAILED at seed {seed}: {error!r:.100}"] += 1
                    failures += 1
                signal.alarm(0)
                slowest = max(slowest, time.perf_counter() - began)
        print(f"{make.__name__}: {dict(outcomes)}; the slowest took {slowest:.2f} s")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
