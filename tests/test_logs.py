"""Adapting from what a controller logged."""

import csv

import numpy as np
import pytest
import torch
from tiny import KINDS, Corridor, left_and_right, same_tensors

from option_zoo import OptionZooError, evaluate_onnx
from option_zoo.rollout.logs import read_logs


def drive(policy, folder, env=None, seed=0, **settings):
    """Export, and let the file alone log four episodes."""
    policy.export_onnx(folder / "c.onnx", **{"noise": "all", **settings})
    evaluate_onnx(
        folder / "c.onnx", env or Corridor(), episodes=4, seed=seed, log=folder / "log.csv"
    )
    return folder / "log.csv"


def rewrite(path, change):
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    change(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def start():
    return left_and_right().adapt(Corridor(), episodes=0)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (
            "natural_gradient",
            {"noise": "options", "fields": ["move", "position"], "action_scale": 3},
        ),
        ("gradient", {}),
    ],
)
def test_rounds_of_export_and_update_learn_the_task(method, settings, start, tmp_path):
    policy = start
    for update in range(15):
        policy = policy.update(drive(policy, tmp_path, seed=4 * update, **settings), method=method)
    assert policy.evaluate(Corridor()).mean_return > 1.3
    assert (policy.history[-1]["episodes"], policy.history[-1]["steps"]) == (60, 1200)
    assert start.history == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_log_holds_the_episodes_that_ran(kind, tmp_path):
    env, options = KINDS[kind]()
    policy, file, log = options.adapt(env, episodes=0), tmp_path / "c.onnx", tmp_path / "log.csv"
    policy.export_onnx(file, noise=True)
    ran = evaluate_onnx(file, env, episodes=3, log=log).episodes
    read = read_logs([log], policy.config, policy.id)
    for name in ("observations", "actions", "options", "decided", "rewards", "terminated", "first"):
        np.testing.assert_allclose(getattr(read, name), getattr(ran, name), atol=1e-6, err_msg=name)


def test_an_update_on_episodes_is_the_one_that_adapt_makes(start):
    class Recording:
        def update(self, policy, episodes):
            self.episodes = episodes
            return policy.high_level_weights()

    start.adapt(Corridor(), episodes=4, method=(method := Recording()))
    assert same_tensors(start.update(method.episodes), start.adapt(Corridor(), episodes=4))


def test_deterministic_logs_are_refused(start, tmp_path):
    with pytest.raises(OptionZooError, match="deterministic.*noise='options'"):
        start.update(drive(start, tmp_path, noise=False))
    start.model.high_level.weight_0[..., 1] = 20  # Now only the terminations give it away.
    with pytest.raises(OptionZooError, match="deterministic"):
        start.update(drive(start, tmp_path, noise=False))


@pytest.mark.parametrize("settings", [{"noise": "options"}, {"action_scale": 3}])
def test_the_papers_rule_needs_the_sampled_actions(settings, start, tmp_path):
    with pytest.raises(OptionZooError, match="needs actions as the options sampled them"):
        start.update(drive(start, tmp_path, **settings), method="gradient")


def test_another_policys_episodes_are_refused(start, tmp_path):
    log = drive(start, tmp_path)
    with pytest.raises(OptionZooError, match="line 2: it was logged by another policy"):
        start.update(log).update(log)
    left, right = (start.adapt(Corridor(goal), episodes=40) for goal in (-3.5, 3.5))
    for policy in (start, left):
        with pytest.raises(OptionZooError, match="come from another policy"):
            policy.update(right.evaluate(Corridor()).episodes)


def test_sampled_episodes_are_never_refused(start):
    policy = start.adapt(Corridor(), episodes=20)
    for seed in range(40):
        episodes = policy.evaluate(Corridor(), episodes=2, seed=seed).episodes
        assert not same_tensors(policy.update(episodes, method="gradient"), policy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [row.pop("reward") for row in rows], "lacks the columns reward"),
        (lambda rows: [row.pop("position_0") for row in rows], "lacks the columns position_0"),
        (lambda rows: rows[3].update(reward="1,5"), "line 5: reward is '1,5'"),
        (lambda rows: rows[3].update(move_0="nan"), "line 5: move_0 is empty or not finite"),
        (lambda rows: rows[3].update(reward=""), "line 5: reward is empty"),
        (lambda rows: rows[3].update(option="2"), "line 5: option must be 0 to 1"),
        (lambda rows: rows[3].update(truncated="2"), "line 5: truncated must be 0 or 1"),
        (lambda rows: rows[20].update(decided="0"), "line 22: decided must be 1"),
    ],
)
def test_a_bad_log_names_the_line_and_the_cause(change, message, start, tmp_path):
    log = drive(start, tmp_path)
    rewrite(log, change)
    with pytest.raises(OptionZooError, match=message):
        start.update(log)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-25], "line 81: expected 10 values"),
        (lambda text: text.replace(",", ";"), "separated by commas"),
        (lambda text: text.splitlines()[0], "holds no steps"),
        (lambda text: text.replace("fault", "reward", 1), "reward more than once"),
    ],
)
def test_a_broken_file_names_the_cause(change, message, start, tmp_path):
    log = drive(start, tmp_path)
    log.write_text(change(log.read_text()))
    with pytest.raises(OptionZooError, match=message):
        start.update(log)


def test_a_log_as_people_save_it(start, tmp_path):
    log = drive(start, tmp_path)
    expected = start.update(log)

    def retype(rows):
        for i, row in enumerate(rows):
            row |= {"truncated": str(row["truncated"] == "1").upper(), "note": "é, ok"}
            rows[i] = {f" {key.title()} ": row[key] for key in reversed(row)}

    rewrite(log, retype)
    (tmp_path / "logs").mkdir()
    text = "\r\n\r\n".join(["", *log.read_text().splitlines(), ",,,"])
    (tmp_path / "logs/A.CSV").write_bytes(text.encode("utf-8-sig"))
    assert same_tensors(start.update([tmp_path / "logs", tmp_path / "logs/A.CSV"]), expected)


def test_faults_are_dropped_and_an_unfinished_episode_is_marked(start, tmp_path):
    log = drive(start, tmp_path)
    clean = read_logs([log], start.config, start.id)

    def damage(rows):
        fault = {**rows[0], "fault": "1", "position_0": "nan", "decided": "0", "reward": "7"}
        rows[19]["truncated"] = "0"
        rows[20:20] = [{**fault, "truncated": "1"}, {**fault, "option": "-1"}]
        del rows[-5:]

    rewrite(log, damage)
    found = read_logs([log], start.config, start.id)
    assert found.lengths.tolist() == [20, 20, 20, 15]
    assert found.out_of_budget.tolist() == [False, False, False, True]
    assert (found.rewards - clean.rewards[:-5]).round(6).tolist() == [0] * 19 + [7] + [0] * 55
    assert torch.isfinite(start.update(log).high_level_weights()["weight_0"]).all()
