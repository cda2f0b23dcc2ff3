"""A run outlives kills, signals and full disks."""

import errno
import io
import itertools
import os
import random
import signal
import time

import pytest
import torch
from marks import slow_except
from processes import SHORT, outcome, start, train_short, wait_for
from tiny import same_tensors

from option_zoo import OptionZooError
from option_zoo.storage import atomic
from option_zoo.storage.weights import from_bytes, to_bytes
from option_zoo.training.run import runner
from option_zoo.training.run.folder import RunFolder


def position(folder):
    run = RunFolder(folder)
    found = run.parse_snapshot(run.read_snapshot())[0]
    return found.phase, found.update


def train_and_save_often(kind, folder):
    runner.SECONDS_BETWEEN_SNAPSHOTS = 0
    train_short(kind, folder, resume=True)


def test_every_trainer_is_covered():
    assert SHORT.keys() - {"commanded"} == runner.TRAINERS.keys() - {"quieten"}


@pytest.mark.parametrize("kind", slow_except(SHORT, "famp", "moc_replay"))
def test_a_run_killed_at_random_moments_ends_with_the_same_weights(kind, tmp_path):
    folder, rng, ends = tmp_path / "broken", random.Random(0), []
    snapshot = folder / "snapshot.safetensors"

    def stamp():
        return snapshot.stat().st_mtime_ns if snapshot.exists() else 0

    for _ in range(3):
        before, process = stamp(), start(train_and_save_often, kind, folder)
        wait_for(lambda: stamp() != before or not process.is_alive())  # noqa: B023
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.join()
        ends.append(process.exitcode)
    assert ends[0] == -signal.SIGKILL
    assert set(ends) <= {0, -signal.SIGKILL}  # No restart has crashed.
    (folder / ".snapshot.safetensors.0123abcd.tmp").write_text("Half a snapshot.")
    resumed, whole = train_short(kind, folder, resume=True), train_short(kind, tmp_path / "whole")
    torch.testing.assert_close(outcome(resumed), outcome(whole), rtol=0, atol=0)
    assert not list(folder.glob(".*.tmp"))


@pytest.mark.parametrize(
    ("number", "long_update", "saved"),
    [(signal.SIGINT, 1000, 3), (signal.SIGTERM, 1000, 3), (signal.SIGTERM, 0, 2)],
)
def test_a_signal_keeps_every_finished_update_and_never_waits_for_a_long_one(
    number, long_update, saved, tmp_path, monkeypatch
):
    class Signalled(runner.TRAINERS["moc"]):
        def step(self, update, seed):
            if update == 2:
                signal.raise_signal(number)
            return super().step(update, seed)

    handler = signal.getsignal(number)
    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, SystemExit)) as stop:
        patch.setattr(runner, "LONG_UPDATE", long_update)
        patch.setitem(runner.TRAINERS, "moc", Signalled)
        train_short("moc", tmp_path / "run")
    assert getattr(stop.value, "code", 130) == 128 + number
    assert position(tmp_path / "run") == (0, saved)
    assert signal.getsignal(number) is handler
    resumed = train_short("moc", tmp_path / "run", resume=True)
    assert same_tensors(resumed, train_short("moc", tmp_path / "whole"))


def test_the_command_says_how_to_go_on_after_a_signal(cli, corridor_recipe, monkeypatch):
    monkeypatch.setattr(
        runner.TRAINERS["warm_start"], "step", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    assert "--resume goes on" in cli("train", corridor_recipe, "--out", "run", status=143)


def test_a_disk_that_fills_at_any_write_is_reported_and_loses_nothing(tmp_path, monkeypatch):
    phases = {"phases": [{**SHORT["moc"][1][0], "updates": 2}, {"kind": "sharpen", "factor": 2}]}
    whole, write = train_short("moc", tmp_path / "whole", overrides=phases), atomic._write
    monkeypatch.setattr(runner, "SECONDS_BETWEEN_SNAPSHOTS", 0)
    for last in itertools.count():
        writes, folder = itertools.count(), tmp_path / f"run-{last}"

        def until_full(path, data, writes=writes, last=last):
            full = next(writes) >= last
            write(path, data[: len(data) // 2] if full else data)
            if full:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(atomic, "_write", until_full)
        try:
            train_short("moc", folder, overrides=phases)
            break
        except OptionZooError as error:
            assert "No space left on device. What was there is unchanged" in str(error)
        monkeypatch.setattr(atomic, "_write", write)
        assert same_tensors(train_short("moc", folder, overrides=phases, resume=True), whole)
    assert last > 15


def test_a_full_disk_under_tensorboard_is_reported_too(tmp_path, monkeypatch):
    from tensorboardX import record_writer

    class Full(io.BytesIO):
        def flush(self):
            if not self.closed and self.tell():
                self.seek(0)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(record_writer, "open_file", lambda path: Full())
    with pytest.raises(OptionZooError, match="tensorboard: No space left"):
        train_short("moc", tmp_path / "run")
    assert position(tmp_path / "run") == (0, 6)


@pytest.mark.parametrize("kind", ["warm_start", "moc_replay"])
def test_a_snapshot_that_lacks_a_tensor_is_called_damaged(kind, tmp_path, monkeypatch):
    def die(*arguments):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(runner._Run, "_publish", die)
        patch.setattr(runner.TRAINERS[kind], "close", die)
        train_short(kind, tmp_path / "run")
    path = tmp_path / "run/snapshot.safetensors"
    tensors = from_bytes(path.read_bytes(), path)
    del tensors[max(name for name in tensors if name.startswith("trainer.own."))]
    path.write_bytes(to_bytes(tensors))
    with pytest.raises(OptionZooError, match="snapshot is damaged"):
        train_short(kind, tmp_path / "run", resume=True)
