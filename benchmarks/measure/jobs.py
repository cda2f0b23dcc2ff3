"""Running a measurement's jobs, each once for each state of the code.

A measurement has a `name`; `jobs()`, which names each job's arguments; `run(*arguments)`, which
returns what JSON can hold; and `files(outcomes, origin)`, which gives the results files' contents.
"""

import hashlib
import json
import multiprocessing
import platform
import re
import subprocess
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from option_zoo.base.process import own_settings
from option_zoo.storage.atomic import write_file
from option_zoo.storage.results import Origin

ROOT = Path(__file__).parents[2]
# What a score depends on. Results, cards and the manual are left out, since measuring changes them.
CODE = (
    "option_zoo/**/*.py",
    "training/**/*.py",
    "benchmarks/**/*.py",
    "checkpoints/**/*.toml",
    "checkpoints/**/config.json",
)


def code_hash():
    digest = hashlib.sha256()
    for path in sorted(path for pattern in CODE for path in ROOT.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


def _commit():
    with suppress(OSError, subprocess.CalledProcessError):
        changed = _git("status", "--porcelain", "--", *(f":(glob){each}" for each in CODE))
        return _git("rev-parse", "--short=7", "HEAD") + ("-dirty" if changed else "")
    return "unknown"


def _processor():
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def origin():
    return Origin(commit=_commit(), hardware=f"{_processor()}, {platform.system()}")


def _run_once(measurement, folder, name, arguments):
    path = folder / f"{name}.json"
    if not path.exists():
        began = time.process_time()
        with own_settings(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The scores show how it went.
            outcome = measurement.run(*arguments)
        write_file(path, json.dumps(outcome).encode())
        print(f"{measurement.name}, {name}: {time.process_time() - began:.0f} s", flush=True)
    return json.loads(path.read_bytes())


def run_all(measurement, folder, processes):
    """The jobs' outcomes, in order. Those that `folder` already holds are not run again."""
    folder.mkdir(parents=True, exist_ok=True)
    work, run = measurement.jobs(), partial(_run_once, measurement, folder)
    if processes == 1:
        return list(map(run, work, work.values()))
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(run, work, work.values()))


def measure(measurements, processes):
    """Yields the path of each results file, once it is written."""
    started, saved = origin(), ROOT / "runs/results" / code_hash()
    for measurement in measurements:
        outcomes = run_all(measurement, saved / measurement.name, processes)
        files = measurement.files(outcomes, started)
        for path, content in files.items():
            write_file(path, content)
        yield from files
