import gymnasium as gym
import imageio.v3 as imageio
import matplotlib
import numpy as np
import pytest
from marks import slow_except
from matplotlib.colors import to_hex, to_rgb
from tiny import Corridor, left_and_right, make_options

from option_zoo import load, load_policy, make_env
from option_zoo.pictures import curves, video
from option_zoo.pictures.behaviour import Behaviour
from option_zoo.pictures.colours import colour
from option_zoo.pictures.video import _labelled

TAXI = "taxi-famp-4opt"


def test_paths_take_the_colour_of_their_option():
    policy = left_and_right().adapt(Corridor(), episodes=0)
    (lines,) = Behaviour(policy, Corridor()).paths().axes[0].collections
    rising = [end[1] > start[1] for start, end in lines.get_segments()]
    assert len(rising) == 5 * 20
    assert list(map(to_hex, lines.get_colors())) == [colour(int(up)).lower() for up in rising]


def test_choices_round_a_goal_lead_to_it():
    policy, env = load_policy("go2-famp-7opt"), make_env("option_zoo/Go2-v0")
    (axes,) = Behaviour(policy, env, episodes=1, max_episode_steps=5).choices().axes
    (image,), (goal,) = axes.images, axes.lines[0].get_xydata()
    low, high = np.reshape(image.get_extent(), (2, 2)).T
    ways = {"forward": (-1, 0), "backward": (1, 0), "left": (0, -1), "right": (0, 1)}
    for name, way in ways.items():
        column, row = ((goal + 0.5 * np.array(way) - low) / (high - low) * 100).astype(int)
        found = to_hex(image.get_array()[row, column, :3])
        assert found == colour(policy.option_names.index(name)).lower()


def test_choices_along_a_line():
    policy = left_and_right().adapt(Corridor(), episodes=0)
    policy.model.high_level.weight_0[0, :4, 1] = policy.model.high_level.weight_0[0, 5:, 0] = 5
    (image,) = Behaviour(policy, Corridor()).choices().axes[0].images
    low, middle, high = image.get_array()[[30, 50, 70], 0]
    assert [to_hex(low[:3]), to_hex(high[:3])] == [colour(1).lower(), colour(0).lower()]
    assert middle[3] < min(low[3], high[3])


def test_each_skill_runs_alone():
    policy = left_and_right().adapt(Corridor(), episodes=0)
    left, right = Behaviour(policy, Corridor()).skills().axes
    assert left.dataLim.y0 < -3 < 3 < right.dataLim.y1


def test_only_options_that_end_leave_marks():
    policy = left_and_right().adapt(Corridor(), episodes=0)
    policy.model.termination.bias_0[1] = -30
    axes = Behaviour(policy, Corridor(), episodes=20).terminations().axes
    assert [len(each.collections[1].get_offsets()) > 0 for each in axes] == [True, False]


def test_arrows_point_where_the_taxi_goes():
    env = make_env("option_zoo/Taxi-v0", task=0)  # Down the first column, and up again.
    policy = load(TAXI).adapt(env, episodes=100)
    for axes, signs in zip(Behaviour(policy, env).arrows().axes, ("↓↓↓↓↓■", "■↑↑↑↑↑"), strict=True):
        assert "".join(t.get_text() for t in axes.texts if t.get_position()[0] == 1) == signs


def test_several_seeds_become_a_band(tmp_path):
    policies = [left_and_right().adapt(Corridor(), seed=seed) for seed in range(3)]
    for seed, policy in enumerate(policies):
        policy.save(tmp_path / str(seed))
    (axes,) = curves.adaptation([str(path) for path in tmp_path.iterdir()]).axes
    returns = np.array([[row["mean_return"] for row in each.history] for each in policies])
    np.testing.assert_allclose(axes.lines[0].get_ydata(), returns.mean(0))
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((returns.mean(0) + returns.std(0, ddof=1)).max())


def test_training_curves_have_a_line_a_phase(corridor_run):
    (axes,) = curves.training([str(corridor_run)]).axes
    assert [line.get_xdata()[-1] for line in axes.lines] == [5760, 7200]


@pytest.mark.parametrize(
    "kind",
    slow_except(
        ["adaptation", "paths", "choices", "skills", "terminations", "arrows"],
        "adaptation",
        "paths",
    ),
)
def test_the_plot_command(kind, cli, tmp_path):
    suffix, magic = (".PDF", b"%PDF") if kind == "paths" else (".png", b"\x89PNG")
    cli("plot", kind, TAXI, "--out", f"new/plot{suffix}", "--max-episode-steps", 30)
    assert (tmp_path / f"new/plot{suffix}").read_bytes().startswith(magic)


@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_videos_show_the_active_option(suffix, cli, tmp_path):
    cli(
        "play", TAXI, "--out", f"v{suffix}", "--option", 2, "--max-episode-steps", 9, "--width", 240
    )
    frames = imageio.imread(tmp_path / f"v{suffix}", index=None)
    assert frames.shape[1:3] == (260, 240)
    assert abs(frames[:, 4, 4, :3] / 255 - to_rgb(colour(2))).max() < 0.06
    assert len(frames) == 9 or suffix == ".gif"  # A GIF merges frames that are the same.


def test_with_no_display_play_writes_a_file(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("option_zoo.envs.rendering.has_display", lambda: False)
    cli("play", TAXI, "--max-episode-steps", 3)
    assert len(imageio.imread(tmp_path / f"{TAXI}.mp4")) == 3
    assert "exists" in cli("play", TAXI, status=1)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_the_window_follows_the_policy_until_it_is_closed(monkeypatch):
    matplotlib.use("agg")
    from matplotlib import pyplot

    shown = []

    def pause(seconds):
        shown.append(pyplot.gca().images[0].get_array().tobytes())
        if len(shown) == 6:
            pyplot.close()

    monkeypatch.setattr(pyplot, "pause", pause)
    env = make_env("option_zoo/Taxi-v0", render_mode="rgb_array")
    with pytest.raises(video.WindowClosed):
        video.play(load(TAXI).adapt(env, episodes=0), env, None)
    assert len(shown) == 6
    assert len(set(shown)) > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plot", "paths", TAXI, "--out", "a.jpg"], ".png or .pdf"),
        (["plot", "paths", TAXI, TAXI, "--out", "a.png"], "one checkpoint"),
        (["plot", "paths", TAXI, "--out", "a.png", "--field", "stat"], "Did you mean 'state'"),
        (["plot", "arrows", "antmaze-famp-3opt", "--out", "a.png"], "Arrows are for"),
        (["plot", "training", ".", "--out", "a.png"], "no log.csv"),
        (["play", TAXI, "--out", "a.avi"], ".mp4 or .gif"),
        (["play", TAXI, "--out", "a.gif", "--option", "9"], "no option '9'"),
        (["play", TAXI, "--out", "a.gif", "--speed", "0"], "speed"),
    ],
)
def test_mistakes_write_nothing(arguments, message, cli, tmp_path):
    assert message in cli(*arguments, status=1)
    assert not list(tmp_path.iterdir())


def test_paths_on_a_lake_lie_on_its_tiles():
    env = gym.make("FrozenLake-v1")
    axes = Behaviour(make_options(env).adapt(env, episodes=0), env).paths().axes[0]
    assert len(axes.patches) == 4  # The holes.
    steps = np.diff(axes.collections[0].get_segments(), axis=1)
    assert set(abs(steps).sum(2).round(6).flat) == {0, 1}


def test_paths_in_a_point_maze_show_their_goals():
    env = make_env("PointMaze_UMaze-v3", max_episode_steps=5)
    axes = Behaviour(make_options(env).adapt(env, episodes=0), env, episodes=1).paths().axes[0]
    goal = env.reset(seed=0)[0]["desired_goal"]
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [goal], atol=1e-6)


@pytest.mark.parametrize("option", range(10))
def test_every_options_label_is_readable(option):
    bar = np.asarray(_labelled(np.zeros((8, 8, 3), np.uint8), 480, "WALK", colour(option)))[:40]
    luminance = (bar / 255) ** 2.2 @ (0.2126, 0.7152, 0.0722)
    np.testing.assert_allclose(bar[0, 0] / 255, to_rgb(colour(option)), atol=0.01)
    assert (luminance.max() + 0.05) / (luminance.min() + 0.05) > 4.5
