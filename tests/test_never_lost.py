"""No file of the user's is changed, and the last good result survives, whatever goes wrong."""

import errno
import itertools
import os
import random
import signal
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import pytest
from marks import slow_except
from processes import SHORT, train_short
from tiny import Corridor, File, left_and_right

from option_zoo import OptionZooError, OptionZooWarning, load, load_policy
from option_zoo.cli import main
from option_zoo.storage import atomic
from option_zoo.storage.documents import is_the_users
from option_zoo.storage.zoo import bundled

pytestmark = pytest.mark.filterwarnings(
    "ignore:(Adapting keeps|The task was not|The budget was|Nothing was learned)"
)
THEIRS = ("README.md", "results.csv", "results.json", "recipe.toml", ".DS_Store", "notes.tmp")
THEIRS += (".config.json.swp", "config.json~", "log.csv.bak", "data/config.json", "Thumbs.db")
ADAPT = ("adapt", "taxi-famp-4opt", "--task", 4, "--quiet", "--max-episode-steps", 20)


class Killed(BaseException):
    pass


@contextmanager
def failing(at, how):
    """Call number `at` that writes, renames or deletes fails. Once killed, nothing works."""
    calls, happened = itertools.count(), []

    def guarded(real, partly=lambda *arguments: None):
        def call(*arguments, **keywords):
            if next(calls) == at or (happened and how is Killed):
                happened or partly(*arguments)
                happened.append(True)
                raise how(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(OptionZooError, Killed, KeyboardInterrupt):
        half = lambda path, data: path.write_bytes(data[: len(data) // 2])  # noqa: E731
        patch.setattr(atomic, "_write", guarded(atomic._write, half))
        for name in ("replace", "rename", "unlink"):
            patch.setattr(Path, name, guarded(getattr(Path, name)))
        yield happened


@cache
def policies():
    return [left_and_right().adapt(Corridor(goal)) for goal in (-2.0, 2.0)]


def adapt_by_command(folder, new):
    start, goal = folder.parent / "start", 2.0 if new else -2.0
    if not new:
        left_and_right().save(start)
    arguments = ["adapt", start, "--env", "tiny:Corridor", "--env-arg", f"goal={goal}", "--quiet"]
    with suppress(SystemExit):
        main([*map(str, arguments), "--episodes", "4", "--out", str(folder)])


def train_in(folder, new):
    """The first result is an earlier run's, in a folder inside this one."""
    if not new:
        return left_and_right().save(folder / "earlier")
    phases = {"phases": SHORT["sharpen"][1][:1]}
    return train_short("sharpen", folder, overrides=phases, resume=True)


def trained(folder):
    found = [folder / "earlier", *folder.glob("checkpoint")]
    return [load(each).config.weights_sha256 for each in found]


# How to write the first result and then a new one, and how to tell which is there.
COMMANDS = {
    "save a policy": (lambda x, new: policies()[new].save(x), lambda x: load_policy(x).id),
    "save options": (
        lambda x, new: load(f"taxi-famp-4opt@v{1 + new}").save(x),
        lambda x: load(x).version,
    ),
    "export": (
        lambda x, new: policies()[new].export_onnx(x / "c.onnx"),
        lambda x: str(File(x / "c.onnx").metadata),
    ),
    "adapt": (adapt_by_command, lambda x: load_policy(x).id),
    "train": (train_in, trained),
}


FAILURES = list(itertools.product(COMMANDS, [OSError, KeyboardInterrupt, Killed]))
ONE_OF_EACH = [
    ("save a policy", KeyboardInterrupt),
    ("save options", Killed),
    ("export", OSError),
    ("adapt", OSError),
    ("train", Killed),
]


@pytest.mark.filterwarnings("ignore:.*left alone")
@pytest.mark.parametrize(("command", "how"), slow_except(FAILURES, *ONE_OF_EACH))
def test_a_failure_at_any_write_loses_nothing(command, how):
    (write, read), rng = COMMANDS[command], random.Random(command + how.__name__)
    for at in itertools.count():
        others = {name: b"Mine: " + rng.randbytes(9) for name in rng.sample(THEIRS, 8)}
        if command == "train":
            others.pop("recipe.toml", None)  # Another recipe is refused.
        with tempfile.TemporaryDirectory() as base, pytest.MonkeyPatch.context() as patch:
            patch.setattr(tempfile, "tempdir", base)
            (folder := Path(base) / "out").mkdir()
            write(folder, False)
            first = read(folder)
            for name, data in others.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(data)
            with failing(at, how) as happened:
                write(folder, True)
            survivor = read(folder)
            write(folder, True)
            assert survivor in (first, read(folder))
            assert read(folder) != first
            assert {name: (folder / name).read_bytes() for name in others} == others
            assert [x.name for x in folder.rglob(".*") if x.suffix in (".tmp", ".old")] == []
        if not happened:
            break
    assert at >= 2


def test_a_document_that_the_user_edited_stays_and_ours_are_replaced(tmp_path):
    load("taxi-famp-4opt@v1").save(tmp_path)
    (tmp_path / "README.md").write_bytes(mine := (tmp_path / "README.md").read_bytes() + b"Mine.")
    with pytest.warns(OptionZooWarning, match="README.md.*left alone"):
        load("taxi-famp-4opt@v2").save(tmp_path)
    assert (tmp_path / "README.md").read_bytes() == mine
    new = bundled()["taxi-famp-4opt"][2] / "results.csv"
    assert (tmp_path / "results.csv").read_bytes() == new.read_bytes()


def test_a_card_is_still_ours_once_the_zoo_has_a_newer_one(tmp_path, monkeypatch):
    load("taxi-famp-4opt@v1").save(tmp_path)
    monkeypatch.setattr("option_zoo.storage.documents.bundled", dict)
    assert not is_the_users(tmp_path / "README.md")


def test_litter_never_matters(tmp_path, cli):
    for name in (".DS_Store", "._config.json", "Thumbs.db", "~$log.csv", "a.csv~"):
        (tmp_path / name).write_bytes(b"\0\1")
    (tmp_path / "lost+found").mkdir()
    cli(*ADAPT, "--episodes", 2, "--out", ".")
    load_policy(tmp_path).export_onnx("c.onnx", noise=True)
    cli("evaluate", "c.onnx", "--episodes", 2, "--max-episode-steps", 9, "--log", "robot.csv")
    (tmp_path / "._robot.csv").write_bytes(b"\0\1")
    assert load_policy(tmp_path).update(tmp_path).history[-1]["episodes"] == 4


def test_a_folder_that_cannot_be_moved_is_saved_into(cli, tmp_path):
    """As a mount point cannot."""
    (volume := tmp_path / "volume").mkdir()
    before = volume.stat().st_ino
    for episodes in (2, 4):
        cli(*ADAPT, "--episodes", episodes, "--out", volume)
    assert volume.stat().st_ino == before
    assert load_policy(volume).history[-1]["episodes"] == 4


class Interrupting(Corridor):
    def __init__(self, number):
        super().__init__()
        self._number = number

    def step(self, action):
        if self.steps == 200:
            signal.raise_signal(self._number)
        return super().step(action)


@pytest.mark.parametrize("out", [".", "policy"])
@pytest.mark.parametrize("name", sorted({"SIGINT", "SIGTERM", "SIGHUP"} & set(dir(signal))))
def test_every_interrupted_adaptation_is_kept(name, out, cli, tmp_path_factory, tmp_path):
    left_and_right().save(start := tmp_path_factory.mktemp("start"))
    number = int(getattr(signal, name))
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("These tests were started with that signal ignored.")
    task = "--env", "test_never_lost:Interrupting", "--env-arg", f"number={number}"
    for seed in range(3):
        arguments = "adapt", start, *task, "--episodes", 40, "--seed", seed, "--out", out
        assert "Saved the policy learned so far" in cli(*arguments, status=128 + number)
    assert len({load_policy(each.parent).id for each in tmp_path.rglob("config.json")}) == 3


@pytest.mark.parametrize("log", ["c.onnx", "./c.onnx", "p/config.json", "p/model.safetensors"])
def test_a_log_never_replaces_a_controller_or_a_policy(log, cli, tmp_path):
    cli(*ADAPT, "--episodes", 2, "--out", "p")
    cli("export", "./p", "--out", "c.onnx")
    before = (tmp_path / log).read_bytes()
    error = cli("evaluate", "c.onnx", "--episodes", 1, "--log", log, status=1)
    assert Path(log).name in error
    assert (tmp_path / log).read_bytes() == before


def test_the_next_save_clears_what_killed_ones_left(tmp_path):
    (dead := tmp_path / ".p.0123abcd.tmp").mkdir()
    (dead / "model.safetensors").write_bytes(b"half")
    (mine := tmp_path / ".p.notes.tmp").write_text("Mine.")
    policies()[0].save(tmp_path / "p")
    assert sorted(tmp_path.iterdir()) == [mine, tmp_path / "p"]


@pytest.mark.skipif(os.name == "nt", reason="Links need rights, and ~user is never refused.")
@pytest.mark.parametrize("path", ["x" * 300, "loop/x", "~no-such-user/x"])
def test_an_impossible_path_gets_one_message(path, cli, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for command in (
        (*ADAPT, "--out", path),
        ("export", "taxi-famp-4opt", "--out", f"{path}.onnx"),
        ("train", "taxi-famp-4opt", "--out", path),
        ("plot", "paths", "taxi-famp-4opt", "--task", 4, "--out", f"{path}.png"),
        ("info", f"{path}/y"),
    ):
        assert "Cannot use the path" in cli(*command, status=1)
