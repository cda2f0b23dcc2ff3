"""Several processes, which meet through a file and talk on loopback; and a second device."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist
from fake_device import DEVICE, FakeDevice
from marks import slow_except
from processes import SHORT, outcome, start, train_short
from tiny import Corridor, same_tensors

from option_zoo import OptionZooError, load
from option_zoo.storage.weights import digest
from option_zoo.training.base.team import fresh_store
from option_zoo.training.run import runner


def worker(rank, size, base, kind, overrides, dies_at):
    """Each has a folder of its own, as on machines that share no disk."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    dist.init_process_group("gloo", f"file://{base}/meeting", rank=rank, world_size=size)
    runner.SECONDS_BETWEEN_SNAPSHOTS, step = 0, runner.TRAINERS[kind].step

    def mortal(self, update, seed):
        if (rank, update) == (1, dies_at):
            os.kill(os.getpid(), signal.SIGKILL)
        figures = step(self, update, seed)
        (base / f"weights-{rank}").write_text(digest(self._model.hierarchy()))
        return figures

    runner.TRAINERS[kind].step = mortal
    try:
        options = train_short(kind, base / f"run-{rank}", resume=True, overrides=overrides[rank])
        outcome = digest(options.hierarchy)
    except OptionZooError as error:
        outcome = str(error)
    (base / f"outcome-{rank}").write_text(outcome)


def together(base, kind, size=2, overrides=None, dies_at=None):
    (base / "meeting").unlink(missing_ok=True)
    overrides = overrides or [{}] * size
    for path in base.glob("outcome-*"):  # An earlier team's must not pass for this one's.
        path.unlink()
    for process in [start(worker, i, size, base, kind, overrides, dies_at) for i in range(size)]:
        process.join(120)
    return [path.read_text() for path in sorted(base.glob("outcome-*"))]


@pytest.mark.parametrize("size", [2, 5])
def test_several_processes_compute_the_same_famp_updates_as_one(size, tmp_path):
    overrides = {"phases.0.updates": 2}
    alone = train_short("famp", tmp_path / "alone", overrides=overrides)
    outcomes = together(tmp_path, "famp", size, [overrides] * size)
    shared = load(tmp_path / "run-0/checkpoint")
    assert outcomes == [digest(shared.hierarchy)] * size
    torch.testing.assert_close(
        shared.model.state_dict(), alone.model.state_dict(), atol=1e-5, rtol=0
    )
    assert shared.config.provenance.steps == alone.config.provenance.steps
    rates = [each.config.adaptation.settings["step_size"] for each in (shared, alone)]
    assert rates[0] == pytest.approx(rates[1], abs=1e-5)
    assert not (tmp_path / "run-1").exists()


@pytest.mark.slow
def test_a_divided_warm_start_keeps_one_model_and_learns(tmp_path):
    phase = {"kind": "warm_start", "updates": 3, "batches_per_update": 6, "steps_per_batch": 20}
    phase |= {"minibatches": 2, "learning_rate": 0.05, "high_level_learning_rate": 0.1}
    together(tmp_path, "warm_start", overrides=[{"phases": [{**phase, "discount": 0.8}]}] * 2)
    assert (tmp_path / "weights-0").read_text() == (tmp_path / "weights-1").read_text()
    options = load(tmp_path / "run-0/checkpoint")
    assert options.config.provenance.steps == 5760
    for env in (Corridor(-3.0), Corridor(3.0)):
        assert options.adapt(env, episodes=8).evaluate(env).mean_return > 1.5


UNDIVIDED = {"moc", "moc_goals", "moc_replay", "ppo", "rl2"}
# One environment a worker, whose batches are shorter than an episode; and fewer tasks than workers.
_SHORT_BATCHES = {"updates": 8, "envs_per_task": 1, "batches_per_update": 1, "steps_per_batch": 3}
_ONE_TASK = {"updates": 2, "tasks_per_update": 1}
TINY = {
    "warm_start": [SHORT["warm_start"][1][0] | _SHORT_BATCHES | {"minibatches": 1}],
    "mlsh": [SHORT["mlsh"][1][0] | _SHORT_BATCHES | {"batches_per_update": 2, "minibatches": 1}],
    "famp": [SHORT["famp"][1][0] | _ONE_TASK],
    "iopg": [SHORT["iopg"][1][0] | _ONE_TASK],
    "survey": [{"kind": "survey"}, {"kind": "famp"} | _ONE_TASK],
    "aims": [SHORT["aims"][1][0] | {"updates": 2, "envs": 1, "steps_per_batch": 3}],
    "sharpen": SHORT["sharpen"][1][:1],
}


TEAMS = [(kind, size) for kind in sorted(SHORT.keys() - UNDIVIDED) for size in (2, 3)]


@pytest.mark.parametrize(("kind", "size"), slow_except(TEAMS, ("warm_start", 2), ("iopg", 3)))
def test_workers_with_no_finished_episode_or_no_task_still_finish(kind, size, tmp_path):
    outcomes = together(tmp_path, kind, size, [{"phases": TINY[kind]}] * size)
    assert outcomes == [digest(load(tmp_path / "run-0/checkpoint").hierarchy)] * size
    assert len({path.read_text() for path in tmp_path.glob("weights-*")}) == 1


@pytest.mark.parametrize("kind", ["warm_start", "famp"])
def test_a_lost_worker_ends_the_run_and_a_restart_resumes_it(kind, tmp_path):
    (broken := tmp_path / "broken").mkdir()
    short = [{"phases.0.updates": 3}] * 2
    (outcome,) = together(broken, kind, overrides=short, dies_at=2)
    assert "Lost contact with another worker" in outcome
    whole = together(tmp_path, kind, overrides=short)
    assert together(broken, kind, overrides=short) == whole == [whole[0]] * 2
    assert same_tensors(load(broken / "run-0/checkpoint"), load(tmp_path / "run-0/checkpoint"))


def test_restarted_workers_never_meet_what_the_dead_ones_left(tmp_path):
    def meet(rank, message):
        store = fresh_store(dist.FileStore(str(tmp_path / "store")), rank, 3)
        return store.set("address", message) if rank == 0 else store.get("address")

    for message in (b"old", b"new"):
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(meet, range(3), [message] * 3)) == [None, message, message]
        # One more worker, that asked and died.
        dist.PrefixStore("option-zoo", dist.FileStore(str(tmp_path / "store"))).set("asks/1", "0")


def test_what_cannot_be_divided_is_refused(tmp_path):
    assert ["one process" in outcome for outcome in together(tmp_path, "moc")] == [True, True]
    outcomes = together(tmp_path, "famp", overrides=[{}, {"seed": 7}])
    assert "seed was 0 and is now 7" in outcomes[1]


def test_an_absent_device_is_refused(tmp_path):
    for name in ("gpu", "cuda:99", "meta"):
        with pytest.raises(OptionZooError, match=f"Cannot train on the device '{name}'"):
            train_short("moc", tmp_path / "run", device=name)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", slow_except([*SHORT, "famp by gradient"], "famp", "moc"))
def test_every_trainer_keeps_its_tensors_on_the_device(kind, tmp_path):
    overrides = {"phases.0.updates": 1 if kind in ("sharpen", "survey") else 2}
    if kind == "famp by gradient":
        kind, overrides = "famp", {**overrides, "adaptation": {"method": "gradient"}}
    with FakeDevice() as device:
        there = train_short(kind, tmp_path / "there", device=DEVICE, overrides=overrides)
    assert device.calls > 50
    found = there if kind in ("ppo", "rl2") else load(tmp_path / "there/checkpoint")
    cpu = train_short(kind, tmp_path / "cpu", overrides=overrides)
    torch.testing.assert_close(outcome(found), outcome(cpu), atol=1e-3, rtol=0)
