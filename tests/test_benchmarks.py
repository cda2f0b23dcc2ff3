"""Every benchmark still runs. With `--smoke`, it goes through all of its parts on a tiny budget."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "benchmarks"
SKIPPED = 77  # The exit status of one that lacks something. Its last line of errors says what.
BENCHMARKS = {path.stem: path for path in FOLDER.glob("[!_]*.py")}
BENCHMARKS |= {path.parent.name: path for path in FOLDER.glob("*/__main__.py")}


def nodes(path):
    return ast.walk(ast.parse(path.read_bytes()))


def texts(path):
    return {node.value for node in nodes(path) if isinstance(node, ast.Constant)}


def modules(path):
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_every_benchmark_has_a_smoke_run():
    assert {"speed", "go2"} <= BENCHMARKS.keys()
    assert [name for name, path in BENCHMARKS.items() if "--smoke" not in texts(path)] == []


def test_no_benchmark_imports_from_the_tests():
    theirs = {"tests", *(path.stem for path in ROOT.glob("tests/*.py"))}
    found = {
        (path.name, module)
        for path in FOLDER.rglob("*.py")
        for module in modules(path)
        if module.partition(".")[0] in theirs and not path.with_name(f"{module}.py").exists()
    }
    assert found == set()


def tree():
    """When each file that a benchmark might write was last changed."""
    paths = [*ROOT.glob("*.md")]
    for name in ("benchmarks", "checkpoints", "docs"):
        paths += (ROOT / name).rglob("*")
    return {x: x.stat().st_mtime_ns for x in paths if x.is_file() and x.suffix != ".pyc"}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(BENCHMARKS))
def test_a_benchmark_runs_and_writes_nothing_into_the_repository(name, tmp_path):
    path, before = BENCHMARKS[name], tree()
    program = path.parent if path.name == "__main__.py" else path
    run = subprocess.run(
        [sys.executable, program, "--smoke"], cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert tree() == before
    if run.returncode == SKIPPED:
        pytest.skip(run.stderr.splitlines()[-1])
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.strip()
