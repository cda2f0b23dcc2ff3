"""What `adapt` says of how it went: its progress bar, history, closing line and plot."""

import re
import warnings

import numpy as np
import pytest
from tiny import Corridor, left_and_right
from tiny_goals import Point, compass
from tiny_tasks import Chase, blind_compass

from option_zoo import OptionZooWarning, load, load_policy, make_env
from option_zoo.cli import main
from option_zoo.methods import General, Graph
from option_zoo.pictures import curves


def test_a_task_with_no_success_gets_its_return(capsys, monkeypatch):
    monkeypatch.setattr("option_zoo.base.progress.DELAY", 0)
    policy = left_and_right().adapt(Corridor())
    printed = capsys.readouterr().err
    assert f"return {policy.history[-1]['mean_return']:.4g}]" in printed
    assert "The new policy had a mean return of" in printed.splitlines()[-1]
    assert {row["success_rate"] for row in policy.history} == {None}
    left_and_right().adapt(Corridor(), progress=False)
    assert capsys.readouterr() == ("", "")


def test_a_task_with_a_success_gets_its_rate(capsys, monkeypatch):
    monkeypatch.setattr("option_zoo.base.progress.DELAY", 0)
    env = Point(size=2, radius=0.3, length=40)
    policy = compass(env, 1).adapt(env, steps=2000, method=Graph(hold=5, trial_steps=40))
    printed = capsys.readouterr().err
    assert "success 100%" in printed
    assert "The new policy succeeded in 1 of 1 episode (100%)" in printed.splitlines()[-1]
    assert "The starting policy succeeded in 0 of 1" in printed.splitlines()[-1]
    assert policy.history[0]["success_rate"] == 0


@pytest.mark.parametrize("method", ["general", "natural_gradient"])
def test_a_task_that_never_succeeds_is_said_not_to_be_learned(method):
    class Hopeless(Corridor):
        def step(self, action):
            return *super().step(action)[:4], {"success": False}

    with pytest.warns(OptionZooWarning, match="not learned: none of the 40 episodes succeeded"):
        left_and_right().adapt(Hopeless(), episodes=40, method=method)


def test_history_and_the_plot_show_the_policy_apart_from_its_exploration(tmp_path):
    policy = blind_compass().adapt(Chase(), steps=4000, method=General(exploration=1))
    rows = policy.history
    explored = [row["mean_return"] for row in rows[:-12] if "policy_return" not in row]
    own = [row["policy_return"] for row in rows if "policy_return" in row]
    assert np.mean(explored[-8:]) < 0.2
    assert np.mean(own[-4:]) > 0.7
    policy.save(tmp_path)
    assert curves.adaptation([tmp_path]).axes[0].lines[0].get_ydata().tolist() == own


def test_a_legend_stays_on_the_page(tmp_path):
    maze = [[1] * 12, *[[1] + [0] * 10 + [1]] * 10, [1] * 12]
    env = make_env("AntMaze_UMaze-v5", maze_map=maze)
    with warnings.catch_warnings(action="ignore"):
        load("antmaze-v5-famp-4opt").adapt(env, steps=600).save(tmp_path)
    figure = curves.adaptation([tmp_path])
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width <= figure.bbox.width


def test_a_budget_too_small_to_check_anything_warns():
    with pytest.warns(OptionZooWarning, match="budget was too small"):
        load("fetchreach-mocher-2opt").adapt(make_env("FetchReach-v4"), episodes=2)


def test_the_commands_closing_line_is_of_the_policy_and_comes_once(capsys, tmp_path):
    flags = "--env", "AntMaze_UMaze-v5", "--steps", "4000", "--out", str(tmp_path / "p")
    with pytest.raises(SystemExit):
        main(["adapt", "antmaze-v5-famp-4opt", *flags])
    text, policy = "".join(capsys.readouterr()), load_policy(tmp_path / "p")
    assert policy.method == "graph"
    assert [row["policy_return"] for row in policy.history if "policy_return" in row][-1] > 100
    assert len(re.findall(r"The new policy succeeded in [1-9]", text)) == 1
