"""Logs that are damaged, mistaken or read twice."""

import shutil

import numpy as np
import pandas as pd
import pytest
from marks import slow_except
from robot_logs import ANT, GO2, assert_same, logged, read
from tiny import same_tensors

from option_zoo import OptionZooError, OptionZooWarning, evaluate_onnx, load, load_policy, make_env
from option_zoo.logs.reading import read_logs


@pytest.fixture
def ant():
    """Three episodes of a hundred steps."""
    return logged()


def real_steps(steps, clean):
    """Whether every step that is left, with what it led to, is one of the clean log's."""

    def rows(each):
        parts = each.observations, each.next_observations, np.float32(each.rewards[:, None])
        return {row.tobytes() for row in np.hstack(parts)}

    return rows(steps) <= rows(clean)


def cell(column, value):
    def damage(frame):
        frame[column] = frame[column].astype(object)
        frame.loc[150, column] = value
        return frame

    return damage


def dated(frame):
    return frame.assign(time=pd.to_datetime(frame.index * 25, unit="ms"))


def timed(frame):
    return frame.assign(time=frame.index / 40)


@pytest.mark.parametrize(
    ("damage", "lost", "message"),
    [
        (cell("velocity_1", np.nan), 2, "velocity_1 is not a finite"),
        (cell("velocity_1", 5000), 2, "velocity is impossible"),
        (cell("orientation_0", 9), 2, "orientation is impossible"),
        (cell("reward", "oops"), 2, "reward is not a finite"),
        (cell("option", 3), 2, "option is not 0 to 2"),
        (cell("truncated", 2), 2, "truncated is not 0 or 1"),
        (lambda frame: timed(frame).drop(150), 2, "1 break .*in time"),
        (lambda frame: timed(frame).drop(range(190, 210)), 21, "1 break .*in time"),
        (lambda frame: timed(frame).drop(range(2, 98, 4)), 48, "24 breaks"),
        (lambda frame: dated(frame).drop(150), 2, "in time"),
    ],
)
def test_damage_is_dropped_and_no_step_spans_it(damage, lost, message, ant, tmp_path):
    policy, frame = ant
    damage(frame.copy()).to_csv(tmp_path / "dirty.csv", index=False)
    with pytest.warns(OptionZooWarning, match=message) as caught:
        steps = read(tmp_path / "dirty.csv", policy)
    assert (len(caught), len(steps.rewards)) == (1, 300 - lost)
    assert real_steps(steps, read(frame, policy))


def returns_with_damage(task, folder):
    """Of the start, after a clean log, and after that log with one row in a hundred damaged."""
    env = make_env("option_zoo/AntMaze-v0", task=task)
    policy, log = load(ANT).adapt(env, episodes=0), folder / f"{task}.csv"
    policy.export_onnx(folder / "c.onnx", noise="options")
    evaluate_onnx(folder / "c.onnx", env, episodes=2, seed=task - 9, log=log)
    clean = policy.update(log)

    lines = log.read_text().splitlines(keepends=True)
    rng = np.random.default_rng(task - 9)
    for n, row in enumerate(1 + rng.choice(len(lines) - 1, len(lines) // 100, replace=False)):
        name, _, rest = lines[row].split(",", 2)
        torn = lines[row][: rng.integers(400)] + "\n"
        lines[row] = [torn, "", 2 * lines[row], f"{name},nan,{rest}", f"{name},1e9,{rest}"][n % 5]
    log.write_text("".join(lines))
    with pytest.warns(OptionZooWarning, match="Dropped 12 damaged rows"):
        damaged = policy.update(log)
    return [x.evaluate(env, episodes=4, seed=1000).mean_return for x in (policy, clean, damaged)]


@pytest.mark.parametrize("tasks", [[11], pytest.param([9, 10, 11, 12], marks=pytest.mark.slow)])
def test_a_damaged_log_teaches_as_much_as_the_clean_one(tasks, tmp_path):
    """One update is noisy, and the rewards of task 11 rise most in it."""
    before, clean, damaged = np.mean([returns_with_damage(task, tmp_path) for task in tasks], 0)
    assert clean > 1.5 * before and damaged > 0.9 * clean


def test_no_value_is_dropped_for_being_unusual(ant):
    policy, frame = ant
    frame.loc[[30, 130, 230], "reward"] = -1000
    frame.loc[50, "velocity_1"] = 500
    frame.loc[70:, "position_0"] += 30  # It was found to be elsewhere on the map.
    steps = read(frame, policy)
    np.testing.assert_array_equal(steps.rewards, frame.reward)
    assert steps.lengths.tolist() == [100] * 3


def test_a_penalty_after_which_the_robot_stood_still_is_kept(ant):
    policy, frame = ant
    frame.loc[30, "reward"] = -1000
    with pytest.warns(OptionZooWarning, match="1 break"):
        steps = read(frame.assign(time=frame.index / 40 + 60 * (frame.index > 30)), policy)
    assert (steps.lengths[0], steps.rewards[30]) == (31, -1000)


@pytest.mark.parametrize(
    "spelling",
    ["%c", "%Y年%m月%d日 %H:%M:%S.%f", "%H:%M:%S:%f", "%Y-%m-%d %H:%M:%S,%f CET", "%M:%S.%f"],
)
def test_times_in_other_spellings_show_a_gap(spelling, ant):
    policy, frame = ant
    times = pd.to_datetime(frame.index * 25 + 9000 * (frame.index > 150), unit="ms")
    with pytest.warns(OptionZooWarning, match="1 break"):
        steps = read(frame.assign(time=times.strftime(spelling)), policy)
    assert steps.lengths.tolist() == [100, 50, 49, 100]


def test_doubled_rows_count_once_if_their_times_show_it(ant):
    policy, frame = ant
    written_again = pd.concat([timed(frame)[:150], timed(frame)[140:]])
    assert_same(read(written_again, policy), read(frame, policy))
    doubled = timed(frame).loc[sorted([*frame.index, 7, 99, 99, 200])]
    assert_same(read(doubled, policy), read(frame, policy))
    assert len(read(doubled.drop(columns="time"), policy).rewards) == 304


@pytest.mark.parametrize("quoting", [0, 1])
def test_torn_and_garbled_rows(quoting, ant, tmp_path):
    policy, frame = ant
    lines = frame.to_csv(index=False, quoting=quoting).encode().splitlines()
    lines[30] = lines[30][:90]
    lines[40] = lines[40][: -9 - 5 * quoting]  # Within the reward.
    lines[60] = lines[60][:70] + lines[61]
    lines[150] = b"\xff\x81 junk"
    lines[-1] = lines[-1][:200] + bytes(300)
    (tmp_path / "a.csv").write_bytes(b"\n".join(lines))
    (tmp_path / "b.csv").write_bytes(lines[0])
    with pytest.warns(OptionZooWarning, match="Dropped 5 damaged rows.*b.csv holds no steps"):
        logs = read_logs(tmp_path, policy)
    assert (logs.episodes, len(logs.steps.rewards)) == (3, 290)
    assert real_steps(logs.steps, read(frame, policy))


def test_a_long_file_is_read_in_blocks_to_the_same_steps(ant, tmp_path, monkeypatch):
    policy, frame = ant
    monkeypatch.setattr("option_zoo.logs.text.BLOCK", 4001)
    notes = frame.assign(note="a\nb\nc " * 40)
    (tmp_path / "a.csv").write_bytes(notes.to_csv().encode("utf-16"))
    assert_same(read(tmp_path / "a.csv", policy), read(frame, policy))


def test_nuls_after_a_whole_row_cost_no_step(ant, tmp_path):
    policy, frame = ant
    before, after = frame[:100].to_csv().encode(), frame[100:].to_csv(header=False).encode()
    (tmp_path / "a.csv").write_bytes(before + bytes(4096) + after + bytes(4096))
    assert_same(read(tmp_path / "a.csv", policy), read(frame, policy))


def test_a_compressed_log_that_was_cut_gives_what_it_holds(ant, tmp_path):
    policy, frame = ant
    frame.to_csv(path := tmp_path / "a.csv.gz")
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.warns(OptionZooWarning, match="Dropped 1 damaged row"):
        steps = read(path, policy)
    assert len(steps.rewards) > 250 and real_steps(steps, read(frame, policy))


def test_a_log_counts_once_however_it_comes_back(ant, tmp_path):
    policy, frame = ant
    frame.to_csv(log := tmp_path / "log.csv")
    once = policy.update(log)
    once.save(tmp_path / "p")
    shutil.copy(log, tmp_path / "copy.csv")
    for start, again in (
        (policy, [log, tmp_path / "copy.csv"]),
        (load_policy(tmp_path / "p"), frame),
    ):
        with pytest.warns(OptionZooWarning, match="Skipped what had been learned from before"):
            twice = start.update(again)
        assert same_tensors(twice, once) and twice.history == once.history
    with pytest.warns(OptionZooWarning, match="Skipped"):
        grown = policy.update(frame[:150]).update(log)
    assert [row["steps"] for row in grown.history] == [150, 300]

    last = frame.copy()
    last.loc[299, "reward"] = 5
    for source, settings in (
        (frame.assign(reward=-frame.reward), {}),
        (last, {}),
        (frame.assign(terminated=frame.truncated), {}),
        (frame, {"reward": lambda now, after: now["height"]}),
    ):
        with pytest.raises(OptionZooError, match="other rewards.*as it was before that update"):
            once.update(source, **settings)


def test_a_logger_that_began_a_new_file_in_mid_episode(ant, tmp_path):
    policy, frame = ant
    for i, rows in enumerate((slice(40), slice(40, 170), slice(170, None))):
        timed(frame)[rows].to_csv(tmp_path / f"run_{9 + i}.csv")
    logs = read_logs(tmp_path, policy)
    assert_same(logs.steps, read(frame, policy))
    policy = type(policy)(policy.config.replace(logs=logs.known), policy.hierarchy)
    with pytest.warns(OptionZooWarning, match="Skipped"):
        assert read(tmp_path / "run_10.csv", policy) is None


ALTERED = [
    {},
    {"noise": "all"},
    {"action_scale": -2, "action_offset": 1},
    {"max_action_change": 0.4},
]


@pytest.mark.parametrize("settings", slow_except(ALTERED, *ALTERED[:2]))
def test_logs_that_name_no_options_are_judged_by_their_actions(settings):
    policy, frame = logged(**settings)
    assert len(read(frame.assign(policy="p-0123456789ab"), policy).rewards) == 300


OTHERS = [
    (ANT, "antmaze-famp-3opt@v1"),
    ("antmaze-famp-3opt@v1", ANT),
    ("taxi-famp-4opt@v1", "taxi-famp-4opt@v2"),
]


@pytest.mark.parametrize(("theirs", "ours"), slow_except(OTHERS, OTHERS[0], OTHERS[2]))
def test_a_log_of_other_options_is_refused(theirs, ours):
    frame = logged(theirs)[1]
    with pytest.raises(OptionZooError, match="with other options"):
        read(frame, load_policy(ours))
    with pytest.raises(OptionZooError, match="are not those of the options"):
        read(frame.drop(columns="policy"), load_policy(ours))


ROBOTS = [GO2, "fetchpush-mocher-3opt", "antmaze-v5-famp-4opt", "taxi-famp-4opt"]


@pytest.mark.parametrize("name", slow_except(ROBOTS, GO2))
def test_a_clean_log_loses_nothing_though_rounded_or_smoothed(name):
    policy, frame = logged(name)
    assert len(read(frame.drop(columns="policy").round(3), policy).rewards) == len(frame)
    if not policy.config.architecture.action.choices:
        actions = columns_of(frame, "action")
        frame[actions] = frame[actions].ewm(alpha=0.3).mean()
        assert len(read(frame, policy).rewards) == len(frame)


def columns_of(frame, field):
    return [name for name in frame if name.startswith(f"{field}_")]


LEFT_FIRST = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]


@pytest.mark.parametrize(
    ("name", "fields", "change", "message"),
    [
        (GO2, "orientation", lambda x: np.roll(x, -1, 1), "orientation in the order x, y, z, w"),
        (ANT, "orientation", lambda x: np.roll(x, -1, 1), "orientation in the order x, y, z, w"),
        (GO2, "gyro", np.degrees, "gyro in degrees"),
        (GO2, "joint_angles", np.degrees, "joint_angles in degrees"),
        (GO2, "heading", np.degrees, "heading moves 57.3 times as far as orientation"),
        (GO2, "heading", np.negative, "heading moves -1 times"),
        (GO2, "joint_velocities", lambda x: x[:, LEFT_FIRST], "velocities in the order FL_hip"),
        (GO2, "joint action", lambda x: x.reshape(-1, 12)[:, LEFT_FIRST], "action in the order FL"),
        (ANT, "action", lambda x: np.roll(x, -2, 1), "action in the order hip_1"),
        (ANT, "position", lambda x: 1000 * x, "position moves 1e\\+03 times as far as velocity"),
        (ANT, "position", lambda x: x[:, ::-1], "of position moves as . of velocity"),
    ],
)
def test_a_field_in_another_order_or_unit_is_refused(name, fields, change, message):
    policy, frame = logged(name)
    for columns in (columns_of(frame, field) for field in fields.split()):
        frame[columns] = change(frame[columns].to_numpy()).reshape(len(frame), -1)
    with pytest.raises(OptionZooError, match=message):
        read(frame, policy)


def test_a_quaternions_order_is_seen_from_the_heading_in_a_log_that_starts_late():
    policy, frame = logged(GO2)
    frame = frame[(frame.decided == 0).idxmax() : 100]
    assert len(read(frame, policy).rewards) == len(frame)
    columns = columns_of(frame, "orientation")
    frame[columns] = np.roll(frame[columns], -1, 1)
    with pytest.raises(OptionZooError, match="x, y, z, w: only then does it turn as heading"):
        read(frame, policy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="truncated"), "where each episode ends. Log truncated"),
        (lambda frame: timed(frame).drop(columns=["terminated", "truncated"]), "Log truncated"),
        (lambda frame: frame[::-1].drop(columns="decided"), "oldest first"),
        (lambda frame: frame.sort_values("reward"), "out of order.*log time and episode"),
        (lambda frame: timed(frame)[1::2], "Log every step"),
        (
            lambda frame: frame.assign(time=frame.index % 100).sample(frac=1, random_state=0),
            "cannot be sorted",
        ),
        (lambda frame: frame.assign(decided=0), "option often changes on rows where decided is 0"),
        (lambda frame: frame.rename(columns={"height_0": "height_0 (mm)"}), "height is in m"),
        (lambda frame: frame.assign(time="noon"), "times such as 'noon'"),
        (lambda frame: frame.assign(reward="-1,000"), "separators of thousands"),
        (
            lambda frame: frame.loc[frame.index.repeat(10)].assign(time=np.arange(3000) / 400),
            "10 rows in each control period",
        ),
    ],
)
def test_what_a_log_leaves_in_doubt_is_refused(change, message, ant):
    policy, frame = ant
    with pytest.raises(OptionZooError, match=message):
        read(change(frame), policy)


def test_a_long_log_is_summed_in_pieces_to_the_same_policy(ant, monkeypatch):
    policy, frame = ant
    whole = policy.update(frame).high_level_weights()["weight_0"]
    monkeypatch.setattr("option_zoo.methods.motion.PIECE", 70)
    pieces = policy.update(frame).high_level_weights()["weight_0"]
    np.testing.assert_allclose(pieces, whole, atol=2e-3 * abs(whole).max())


def test_a_very_long_log_is_pooled_by_place_to_nearly_the_same_sums(ant, monkeypatch):
    policy, frame = ant
    frame = pd.concat([frame] * 20)
    whole = policy.update(frame).method_state()
    monkeypatch.setattr("option_zoo.methods.motion.POOLED_FROM", 1000)
    pooled = policy.update(frame).method_state()
    errors = [np.linalg.norm(pooled[name] - x) / np.linalg.norm(x) for name, x in whole.items()]
    assert 1e-5 < max(errors) < 0.01
