"""A clean log in any honest form gives exactly its episodes, or a refusal that names the cause."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from marks import slow_except
from robot_logs import TOPICS, Habits, assert_same, logged, read, recorded

from option_zoo import OptionZooError

PERIOD = 0.025
START = pd.Timestamp("2026-01-31 23:59:58")


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def with_rare_rewards(frame, rng):
    rewards = frame.reward * pick(rng, 1, 0)
    rows = [*rng.choice(len(frame), 3), len(frame) - 1]
    rewards[rows] = [pick(rng, -1000.0, 1e6, 1.0, -12345.5) for _ in rows]
    frame = frame.assign(reward=rewards)
    solved = frame.truncated * rng.integers(2, size=len(frame))
    return frame.assign(terminated=solved, truncated=frame.truncated - solved)


def dates(spelling):
    return lambda time: (START + pd.to_timedelta(time, unit="s")).strftime(spelling)


SPELLINGS = [
    lambda time: time,
    lambda time: time * 1e3,
    lambda time: (time * 1e9).astype(np.int64) + 1_700_000_000 * 10**9,
    lambda time: time + 1.7e9,
    dates("%Y-%m-%dT%H:%M:%S.%f+01:00"),
    dates("%d.%m.%Y %H:%M:%S.%f"),
    dates("%m/%d/%Y %I:%M:%S.%f %p"),
    dates("%H:%M:%S.%f"),
    lambda time: pd.to_timedelta(time, unit="s").astype(str),
]


def as_logged(frame, rng):
    """With a clock and in an order of rows. Also whether that leaves their true order unknown."""
    ends = (frame.terminated | frame.truncated).to_numpy()
    episode = ends.cumsum() - ends
    clock = pick(rng, None, "steady", "jitter", "stalls", 0.015625, 0.01, 1.0)
    order = pick(rng, "as it ran", "as it ran", "newest first", "shuffled", "swapped", "by option")
    restarts, numbered = rng.random(2) < 0.3
    frame = frame.assign(episode=episode + 1) if numbered else frame
    if numbered and rng.random() < 0.5:
        frame = frame.drop(columns="truncated")
    if clock is None:
        return frame, False

    step = np.arange(len(frame))
    time = PERIOD * step + pick(rng, 0, 7.3) * episode
    if restarts:
        time = PERIOD * (step - step[np.diff(episode, prepend=-1) > 0][episode])
    if clock == "jitter":
        time = time + rng.uniform(0, 0.8 * PERIOD, len(time))
    elif clock == "stalls":  # A row is stamped late, and the next ones catch up.
        for row in (20, 50, 130):
            time[row : row + 3] += PERIOD * np.array([2.4, 1.6, 0.8])
    elif clock != "steady":
        time = time // clock * clock
    frame = frame.assign(time=pick(rng, *SPELLINGS)(time))

    if order == "swapped" and clock == 1.0:  # Nothing in such a log would show it.
        order = "as it ran"
    if order == "newest first":
        step = step[::-1]
    elif order == "shuffled":
        step = rng.permutation(step)
    elif order == "swapped":
        for row in rng.choice(len(step) // 2, 6, replace=False) * 2:
            if not (restarts and ends[row + 1]):  # That would be a new episode's first row.
                step[[row, row + 1]] = row + 1, row
    elif order == "by option":
        step = frame.option.to_numpy().argsort(kind="stable")
    disordered = order not in ("as it ran", "newest first")
    return frame.iloc[step], disordered and (clock == 1.0 or (restarts and not numbered))


def as_saved(frame, rng):
    """The bytes of a file."""
    separator = pick(rng, ",", ",", ";", "\t", "|")
    decimal = pick(rng, ".", ",") if separator == ";" else "."
    false, true = pick(rng, ("0", "1"), ("False", "True"), ("", "1"), ("FALSCH", "WAHR"))
    frame = frame.assign(note=[pick(rng, "", "", "Büro", 'a, "b";\nc') for _ in frame.index])
    for name in {"decided", "fault", "terminated", "truncated"} & set(frame):
        frame[name] = np.where(frame[name], true, false)
    frame = frame[list(rng.permutation(frame.columns))] if rng.random() < 0.3 else frame
    spelling = pick(rng, str, str.upper, lambda name: f" {name.replace('_', ' ').title()}")
    text = io.StringIO()
    text.write(pick(rng, "", "", "Run 7, at 20 °C\n\n", "# gain: 1.0\n" * 30))
    frame.rename(columns=spelling).to_csv(
        text,
        sep=separator,
        decimal=decimal,
        index=pick(rng, False, True),
        quoting=pick(rng, csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    )
    text = text.getvalue().replace("\n", pick(rng, "\n", "\r\n", "\r", "\r\r\n"))
    return text.encode(pick(rng, "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"))


def stored(frame, folder, rng):
    """As a DataFrame, as a file, or as a tree of files that are cut where the log allows."""
    form = pick(rng, "frame", "file", "file", "folders")
    if form == "frame":
        return frame
    cuts = []
    in_order = frame.index.is_monotonic_increasing
    if form == "folders" and in_order and "truncated" in frame:
        cuts = [100, 200]
    state = rng.bit_generator.state  # One logger wrote them all.
    for i, (start, stop) in enumerate(zip([0, *cuts], [*cuts, None], strict=True)):
        rng.bit_generator.state = state
        packed = rng.random() < 0.2
        data = as_saved(frame[start:stop], rng)
        path = folder / f"day {9 + i}" / f"run.csv{'.gz' * packed}"
        path.parent.mkdir(parents=True)
        path.write_bytes(gzip.compress(data, 1) if packed else data)
    return folder


@pytest.mark.parametrize("seeds", slow_except(range(12), 0))
def test_a_table_in_any_honest_form(seeds, tmp_path):
    policy, frame = logged()
    refused = 0
    for seed in range(40 * seeds, 40 * seeds + 40):
        rng = np.random.default_rng(seed)
        clean = with_rare_rewards(frame, rng)
        form, ambiguous = as_logged(clean, rng)
        print(seed, end=" ")  # Which is shown if it fails.
        try:
            found = read(stored(form, tmp_path / str(seed), rng), policy)
        except OptionZooError as error:
            assert ambiguous and "out of order" in str(error), error
            refused += 1
        else:
            assert_same(found, read(clean, policy))
    assert refused < 10


@pytest.mark.parametrize("seeds", slow_except(range(12), 0))
def test_a_bag_of_any_honest_timing(seeds, tmp_path):
    policy, frame = logged(episodes=2, steps=30)
    for seed in range(8 * seeds, 8 * seeds + 8):
        rng = np.random.default_rng(seed)
        clean = with_rare_rewards(frame, rng).assign(terminated=0, truncated=frame.truncated)
        stamped = rng.random() < 0.5
        habits = Habits(
            storage=pick(rng, "MCAP", "SQLITE3", "ROS1"),
            sensor_delay=pick(rng, 0, 3, 15),
            sensor_clock=pick(rng, 0, 0, -1e11, 3e6),
            stamped_commands=stamped,
            command_delay=stamped * pick(rng, 0, 2),
            sends=pick(rng, 1, 1, 2, 5),
            rest=pick(rng, 0, 12),
            resting_commands=pick(rng, False, True),
            reward_at=pick(rng, 0.5, 5, 12, 20, 24.7),
            zero_rewards=pick(rng, True, False),
            option_on_change=pick(rng, False, True),
            joint_name=pick(rng, "{}", "ant/{}", "robot_{}_joint"),
            publishers=pick(rng, 1, 2),
            gripper=pick(rng, False, True),
            rng=rng,
        )
        print(f"seed {seed}: {habits}")
        path = tmp_path / f"{seed}{'.bag' * (habits.storage == 'ROS1')}"
        found = read(recorded(clean, habits).write(path), policy, columns=TOPICS)
        assert_same(found, read(clean, policy))
