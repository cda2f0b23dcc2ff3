"""Adapting from what a controller logged."""

import csv
import gzip
import re
import signal
import threading

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from robot_logs import assert_same, read
from tiny import KINDS, Corridor, Scripted, left_and_right, make_options, same_tensors

from option_zoo import OptionZooError, OptionZooWarning, evaluate_onnx, load_policy
from option_zoo.logs.reading import read_logs


def drive(policy, folder, env=None, seed=0, **settings):
    """Export, and let the file alone log four episodes."""
    policy.export_onnx(folder / "c.onnx", **{"noise": "all", **settings})
    (log := folder / "log.csv").unlink(missing_ok=True)
    evaluate_onnx(folder / "c.onnx", env or Corridor(), episodes=4, seed=seed, log=log)
    return log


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
    found = read_logs([log], policy, True).steps
    for name in ("observations", "actions", "options", "decided", "rewards", "terminated", "first"):
        np.testing.assert_allclose(getattr(found, name), getattr(ran, name), 0, 1e-6, err_msg=name)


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
    with pytest.raises(OptionZooError, match="was logged by another policy"):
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
        (lambda rows: [row.pop("reward") for row in rows], "lacks the columns reward.*reward="),
        (lambda rows: [row.pop("position_0") for row in rows], "lacks the columns position_0"),
        (lambda rows: [row.update(move_0="") for row in rows], "80 rows in which move_0 is not"),
        (lambda rows: [row.update(fault="1") for row in rows], "nothing but faults"),
    ],
)
def test_a_mistake_in_the_logging_is_named(change, message, start, tmp_path):
    log = drive(start, tmp_path)
    rewrite(log, change)
    with pytest.raises(OptionZooError, match=message):
        start.update(log)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.splitlines()[0], "holds no steps"),
        (lambda data: b"", "holds no steps"),
        (lambda data: data.replace(b"fault", b"reward", 1), "reward more than once"),
        (lambda data: data.partition(b"\n")[2], "lacks the columns"),
        (lambda data: bytes(range(256)) * 9, "must be text"),
        (lambda data: data + data.replace(b"fault,reward", b"reward,fault"), "a second header"),
    ],
)
def test_a_broken_file_names_the_cause(change, message, start, tmp_path):
    log = drive(start, tmp_path)
    log.write_bytes(change(log.read_bytes()))
    with pytest.raises(OptionZooError, match=message):
        start.update(log)


def european(text):
    return text.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("a.tsv", lambda text: text.replace(",", "\t")),
        ("a.csv", european),
        ("a [1].csv", lambda text: text.replace(",", ", ")),
        ("a.csv", lambda text: "Run 7 of the robot\n" + text),
        ("a.csv", lambda text: "Run 7, on Monday\n\n" + european(text)),
        ("a.csv", lambda text: text.replace("\n", "\r")),
        ("a.csv", lambda text: text.replace("\n", "\r\n", 30)),
        ("a.csv.gz", european),
        ("A.CSV.GZ", str),
        ("a.txt", lambda text: "# " + text.replace(",", "  ")),
        ("a.csv", lambda text: "# " + text.replace(",", " ").replace(" ", ",", 9)),
        ("a.csv", lambda text: text.replace("\n", ",\n")),
        ("a.csv", lambda text: text.replace(",0,0\n", "\n")),
        ("a.csv", lambda text: text.replace(",1\n", f",1\n# Next\n{text.split()[0]}\n")),
        ("a.csv", lambda text: text.replace("\n", "\n,m,m/s,,,,,,,\n", 1)),
        ("a.csv", lambda text: re.sub(r",(-?0\.\d+)", r",np.float32(\1)", text)),
        ("a.csv", lambda text: text.replace(",-", ",−")),
    ],
)
def test_any_dialect_gives_the_clean_result(name, change, start, tmp_path):
    log, folder = drive(start, tmp_path), tmp_path / "logs"
    folder.mkdir()
    data = change(log.read_text()).encode()
    (folder / name).write_bytes(gzip.compress(data) if name.lower().endswith("gz") else data)
    assert same_tensors(start.update(folder), start.update(log))


def test_a_dataframe_with_the_users_names_and_no_reward(start, tmp_path, cli):
    expected = start.update(log := drive(start, tmp_path))
    frame = pd.read_csv(log)
    assert same_tensors(start.update(frame), expected)
    frame = frame.rename(columns={"position_0": "X", "action_0": "u", "reward": "gain"})
    frame["truncated"], names = frame["truncated"] > 0, {"x": "position", "u": "action_0"}
    found = start.update(frame, columns=names, reward=lambda now, after: now["gain"])
    assert same_tensors(found, expected)
    (tmp_path / "pay.py").write_text("def gain(now, after):\n    return now['gain']\n")
    frame.to_csv(tmp_path / "theirs.csv"), start.save(tmp_path / "p")
    flags = "--columns", "x=position,u=action", "--reward", "pay:gain"
    cli("adapt", "./p", "--logs", "theirs.csv", *flags, "--out", "q")
    assert same_tensors(load_policy(tmp_path / "q"), expected)

    def nearer(now, after):
        return abs(2 - now["position"][:, 0]) - abs(2 - after["x"])

    steps = read_logs(frame, start, False, names, nearer).steps
    np.testing.assert_allclose(steps.rewards, frame["gain"][~frame["truncated"]], atol=1e-5)
    for wrong, message in (
        ({"columns": {"position": "x"}}, "your name first"),
        ({"columns": {"y": "position"}}, "no column 'y'"),
        ({"columns": names, "reward": lambda now, after: now["speed"]}, "'speed'"),
        ({"columns": names, "reward": lambda now, after: 1.0}, "80 finite numbers"),
    ):
        with pytest.raises(OptionZooError, match=message):
            start.update(frame, **wrong)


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
    clean = read_logs([log], start, True).steps

    def damage(rows):
        fault = {**rows[0], "fault": "1", "position_0": "nan", "decided": "0", "reward": "7"}
        rows[19]["truncated"] = "0"
        rows[20:20] = [{**fault, "truncated": "1"}, {**fault, "option": "-1"}]
        del rows[-5:]

    rewrite(log, damage)
    found = read_logs([log], start, True).steps
    assert found.lengths.tolist() == [20, 20, 20, 15]
    assert found.out_of_budget.tolist() == [False, False, False, True]
    assert (found.rewards - clean.rewards[:-5]).round(6).tolist() == [0] * 19 + [7] + [0] * 55
    assert torch.isfinite(start.update(log).high_level_weights()["weight_0"]).all()


@pytest.mark.parametrize(
    "keys", [("body", "action"), ("v", "V"), ("=1+1", 'a,b "c"'), ("reward", "time"), ("a", "a_0")]
)
def test_our_own_log_is_read_whatever_the_keys_are(keys, tmp_path):
    box = gym.spaces.Box(-1, 1, (1,))
    env = Scripted(gym.spaces.Dict(dict.fromkeys(keys, box)), box)
    policy = make_options(env).adapt(env, episodes=0)
    log = drive(policy, tmp_path, env)
    ran = evaluate_onnx(tmp_path / "c.onnx", env, episodes=4).episodes
    for text in (log.read_text(), log.read_text().replace("obs_action", "action")):
        log.write_text(text)  # The second is as older controllers name their columns.
        steps = read(log, policy)
        np.testing.assert_array_equal(steps.observations, ran.observations)
        np.testing.assert_allclose(steps.actions, ran.actions, atol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_column_may_have_an_accent(encoding, start, tmp_path):
    frame = pd.read_csv(drive(start, tmp_path))
    frame.rename(columns={"position_0": "Länge"}).to_csv(tmp_path / "a.csv", encoding=encoding)
    found = read(tmp_path / "a.csv", start, columns={"Länge": "position"})
    assert_same(found, read(frame, start))


def test_logs_at_any_depth_of_a_folder_are_read(start, tmp_path):
    frame = pd.read_csv(drive(start, tmp_path))
    (day := tmp_path / "logs/week 1/day 2").mkdir(parents=True)
    frame[:20].to_csv(tmp_path / "logs/a.csv")
    frame[20:].to_csv(day / "b.txt", sep="\t", encoding="utf-16")
    (day / "notes.txt").write_text("The reward for option 1 looks low.\n")
    (day / "loop").symlink_to(tmp_path / "logs")
    assert_same(read(tmp_path / "logs", start), read(frame, start))
    (day / "c.xlsx").write_bytes(b"PK")
    with pytest.warns(OptionZooWarning, match="c.xlsx is not text"):
        read(tmp_path / "logs", start)


def test_episodes_may_be_numbered_and_logged_side_by_side(start, tmp_path):
    frame = pd.read_csv(drive(start, tmp_path))
    numbered = frame.drop(columns="truncated").assign(episode=frame.index // 20)
    interleaved = numbered.iloc[np.arange(80).reshape(4, 20).T.ravel()]
    for form in (
        numbered,
        numbered.assign(episode="run " + numbered.episode.astype(str)),
        interleaved,
        frame.assign(episode=frame.truncated.cumsum()),  # Counted on before the last row.
        frame.assign(episode=frame.index // 20, truncated=0),
    ):
        assert_same(read(form, start), read(frame, start))


def test_a_task_with_no_time_limit_needs_no_truncated(start, tmp_path):
    frame = pd.read_csv(drive(start, tmp_path))
    frame = frame.drop(columns="terminated").rename(columns={"truncated": "terminated"})
    assert read(frame, start, columns={"none": "truncated"}).ended_by_task.tolist() == [True] * 4


@pytest.mark.parametrize("flagged", ["step", "final row"])
def test_a_computed_reward_for_the_last_step_needs_the_state_after_it(flagged, start, tmp_path):
    frame = pd.read_csv(drive(start, tmp_path))
    frame = frame.assign(terminated=frame.truncated, truncated=0).drop(columns="reward")

    def at_goal(now, after):
        return 1.0 * (after["position"] == 9)

    with pytest.raises(OptionZooError, match="no observation after.*one more row"):
        read(frame, start, reward=at_goal)
    finals = pd.DataFrame({"position_0": 9.0, "move_0": 0.0}, index=np.arange(19.5, 80, 20))
    if flagged == "final row":
        frame["terminated"], finals["terminated"] = 0, 1
    pd.concat([frame, finals]).sort_index().to_csv(tmp_path / "whole.csv", index=False)
    steps = read(tmp_path / "whole.csv", start, reward=at_goal)
    assert (steps.lengths.tolist(), steps.returns().tolist()) == ([20] * 4, [1] * 4)
    assert steps.ended_by_task.all() and (steps.final_observations[:, 0] == 9).all()
    assert not steps.out_of_budget.any()


@pytest.mark.parametrize("name", ["success", "is_success"])
def test_successes_are_passed_on(name, start, tmp_path):
    frame = pd.read_csv(drive(start, tmp_path))
    assert read(frame, start).successes() is None
    flagged = frame[20:].assign(**{name: frame.index[20:] == 59})
    assert read([frame[:20], flagged], start).successes().tolist() == [False, False, True, False]


def test_options_may_be_logged_by_name(start, tmp_path):
    frame = pd.read_csv(drive(start, tmp_path))
    frame.assign(option=np.array(start.option_names)[frame.option]).to_csv(tmp_path / "named.csv")
    assert_same(read(tmp_path / "named.csv", start), read(frame, start))


@pytest.mark.parametrize("delay", [0.003, 0.02, 0.05])
def test_ctrl_c_while_a_log_is_read_is_a_keyboard_interrupt(delay, start, tmp_path):
    log = drive(start, tmp_path)
    header, rows = log.read_text().split("\n", 1)
    log.write_text(f"{header}\n{rows * 300}")
    read(log, start)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
        for _ in range(1000):
            read(log, start)
