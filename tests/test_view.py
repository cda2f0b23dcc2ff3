"""The viewer's sessions and its server, without a browser."""

import asyncio
import base64
import http.client
import json
import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from marks import slow_except
from PIL import Image
from robot_logs import TOPICS, Habits, logged, recorded
from tiny import Corridor, left_and_right, make_options
from tiny_driven import driven
from tiny_tasks import Chase
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from option_zoo import OptionZooError, evaluate_onnx, load, load_policy, make_env
from option_zoo.export.controller import Controller
from option_zoo.pictures.colours import colour
from option_zoo.rollout.fitting import Accepted
from option_zoo.view import server, session
from option_zoo.view.driving import with_command_keys
from option_zoo.view.live import Live
from option_zoo.view.pilots import FilePilot, PolicyPilot
from option_zoo.view.replay import Replay, checkpoint_of, read_log
from option_zoo.view.shapes import Shapes
from option_zoo.view.stages import Stage, live_stage, replay_stage
from option_zoo.view.timeline import timeline

GO2, GO2_ENV = "go2-famp-7opt", "option_zoo/Go2-v0"
ALWAYS = {"pause", "step", "speed", "reset"}


def live(policy, env, rng=None):
    pilot = PolicyPilot(policy, env, rng, Accepted())
    return Live("title", pilot, env, live_stage(env, pilot.observation), 0)


def corridor():
    return live(left_and_right().adapt(Corridor(), episodes=0), Corridor())


def tell(run, do, **details):
    run.obey(json.dumps({"do": do, **details}))


def frames(run, count):
    """One after each step, as a tab would get it."""
    return [
        run.step() or json.loads(json.dumps(run.frame(), allow_nan=False)) for _ in range(count)
    ]


def observed(frame, name):
    return np.array(dict(frame["inputs"])[name].split(), float)


def test_an_unsteered_run_is_the_one_that_evaluate_scores():
    policy, env = load_policy(GO2), make_env(GO2_ENV)
    batch = policy.evaluate(env, episodes=1, deterministic=True, max_episode_steps=60).episodes
    shown = frames(live(policy, env), 60)
    assert [frame["option"] for frame in shown] == batch.options.tolist()
    place = batch.final_observations[
        0, policy.config.architecture.observation.columns("achieved_goal")
    ]
    np.testing.assert_allclose(shown[-1]["trail"][-1][:2], place, atol=1e-3)
    assert np.argmax(shown[-1]["chances"]) == batch.options[-1]
    marks = shown[-1]["timeline"]["marks"]["decided"]
    assert [i for span in marks for i in range(*span)] == np.flatnonzero(batch.decided).tolist()


@pytest.mark.parametrize(
    ("name", "more"),
    slow_except(
        [
            (GO2, "goal push"),
            ("taxi-famp-4opt", ""),
            ("antmaze-famp-3opt", "push"),
            ("antmaze-v5-famp-4opt", "goal push"),
            ("fetchpush-mocher-3opt", "goal"),
            ("fetchblocks-mocher-6opt", ""),
        ],
        ("taxi-famp-4opt", ""),
        ("antmaze-v5-famp-4opt", "goal push"),
    ),
)
def test_only_what_works_is_offered(name, more):
    policy = load_policy(name)
    run = live(policy, make_env(policy.config.env.id))
    assert set(run.setup()["commands"]) == {*ALWAYS, "force", "forbid", *more.split()}
    if "goal" in more:
        tell(run, "goal", values=[1.25, 0.75])
        assert observed(frames(run, 1)[0], "desired_goal")[:2].tolist() == [1.25, 0.75]
    if "push" in more:
        before = frames(run, 20)[-1]["focus"]
        tell(run, "push", values=[0, -8])
        assert frames(run, 4)[-1]["focus"][1] - before[1] < -0.3
    else:
        with pytest.raises(OptionZooError, match="cannot 'push'"):
            tell(run, "push", values=[1, 0])


def test_a_forbidden_option_ends_at_once_and_keeps_its_probability():
    run = live(load_policy(GO2), make_env(GO2_ENV))
    favourite = frames(run, 1)[0]["option"]
    tell(run, "forbid", index=favourite)
    shown = frames(run, 100)
    assert favourite not in {frame["option"] for frame in shown}
    assert np.argmax(shown[0]["chances"]) == favourite
    tell(run, "force", index=favourite)
    assert {frame["option"] for frame in frames(run, 30)} == {favourite}


def test_driving_moves_the_robot_within_the_skills_range():
    options = driven()
    run = live(options, with_command_keys(Chase(), options.config.architecture))
    assert run.setup()["joysticks"] == [{"option": 1, "low": [-0.5, -1, -1], "high": [1, 1, 1]}]
    start = observed(run.frame(), "place")
    tell(run, "drive", index=1, values=[-3, 0.25, 0])
    moved = observed(frames(run, 10)[-1], "place")
    np.testing.assert_allclose(moved - start, [-0.5, 0.25], atol=0.011)
    tell(run, "force", index=1, on=False)
    assert observed(frames(run, 2)[-1], "command").tolist() == [0, 0, 0]
    with pytest.raises(OptionZooError, match="no such command"):
        tell(run, "drive", index=0, values=[1, 0, 0])


def test_steering_outlasts_the_time_limit_and_the_goal_but_not_a_fall():
    run = live(load_policy(GO2), make_env(GO2_ENV, seconds=0.2))
    assert frames(run, 10)[-1]["status"] == "The episode ended"
    assert frames(run, 52)[-1]["where"].startswith("Episode 2, step")
    tell(run, "goal", values=observed(run.frame(), "achieved_goal").tolist())
    shown = frames(run, 20)
    assert shown[0]["status"] == "At the goal"
    assert not any("ended" in frame["status"] for frame in shown)
    tell(run, "push", values=[7, 7])
    assert "The episode ended" in {frame["status"] for frame in frames(run, 50)}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("{", "not a command"),
        ('{"do": "force", "index": -1}', "not a command"),
        ('{"do": "force", "index": 2}', "no such option"),
        ('{"do": "speed", "index": 99}', "no such speed"),
        ('{"do": "goal", "values": [NaN, 0]}', "not a command"),
        ('{"do": "__init__"}', "cannot"),
        ('{"do": "forbid", "index": 1}', "must stay allowed"),
    ],
)
def test_a_bad_command_is_refused_and_changes_nothing(message, cause):
    run = corridor()
    tell(run, "forbid", index=0)
    with pytest.raises(OptionZooError, match=cause):
        run.obey(message)
    assert {frame["option"] for frame in frames(run, 5)} == {1}


def test_the_clock_keeps_real_time_and_stands_still_with_no_tab(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(session, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    run = live(load_policy(GO2), make_env(GO2_ENV))
    for watched in [True] * 30 + [False] * 300:
        now[0] += 1 / 30
        run.tick(watched)
    assert run.frame()["step"] in (50, 51)


def test_an_environment_that_blows_up_pauses_with_the_cause():
    env = gym.wrappers.TransformReward(Corridor(), lambda reward: np.nan)
    (frame,) = frames(live(left_and_right().adapt(Corridor(), episodes=0), env), 1)
    assert frame["paused"]
    assert "a reward of nan" in frame["status"]


def test_frames_stand_in_where_there_is_no_mujoco():
    env = make_env("option_zoo/Taxi-v0", render_mode="rgb_array")
    shown = frames(live(load_policy("taxi-famp-4opt"), env, np.random.default_rng(0)), 20)
    assert len({frame["image"] for frame in shown}) > 1


def test_every_kind_of_geom_is_drawn_to_its_size():
    model = mujoco.MjModel.from_xml_string(
        """<mujoco><asset><mesh name="m" vertex="0 0 0 1 0 0 0 2 0 0 0 3"/>
        <hfield name="h" nrow="2" ncol="2" size="1 2 3 1" elevation="0 0 0 1"/></asset><worldbody>
        <geom size="1"/><geom type="capsule" size="1 2"/><geom type="cylinder" size="1 2"/>
        <geom type="ellipsoid" size="1 2 3"/><geom type="box" size="3 2 1"/>
        <geom type="mesh" mesh="m"/><geom type="hfield" hfield="h"/><geom size="1" group="3"/>
        </worldbody></mujoco>"""
    )
    meshes = Shapes(model, sites=True, mocap=True).meshes
    assert len(meshes) == model.ngeom - 1
    for mesh, (centre, half) in zip(meshes, model.geom_aabb.reshape(-1, 2, 3), strict=False):
        vertices = np.frombuffer(base64.b64decode(mesh["vertices"]), "<f4").reshape(-1, 6)
        faces = np.frombuffer(base64.b64decode(mesh["faces"]), "<u4")
        np.testing.assert_allclose(vertices[faces, :3].max(0), centre + half, atol=1e-5)


def test_a_robot_with_no_geoms_is_drawn_by_its_inertia():
    link = '<inertial pos="0 0 0" mass="3" diaginertia="13 10 5"/><joint/>'
    xml = f"<mujoco><worldbody><body>{link}<body>{link}</body></body></worldbody></mujoco>"
    _, mesh = Shapes(mujoco.MjModel.from_xml_string(xml), sites=True, mocap=True).meshes
    vertices = np.frombuffer(base64.b64decode(mesh["vertices"]), "<f4").reshape(-1, 6)
    np.testing.assert_allclose(vertices[:, :3].max(0), [1, 2, 3])


@pytest.mark.parametrize("masked", [False, True])
def test_a_controller_is_steered_only_through_its_mask(masked, tmp_path):
    left_and_right().adapt(Corridor(), episodes=0).export_onnx(
        tmp_path / "c.onnx", option_mask=masked
    )
    env, rng = Corridor(), np.random.default_rng(0)
    pilot = FilePilot(Controller.open(tmp_path / "c.onnx"), "c", env, rng, Accepted())
    run = Live("c", pilot, env, Stage(), 0)
    assert set(run.commands) == ALWAYS | ({"force", "forbid"} if masked else set())
    assert frames(run, 1)[0]["option"] == 0
    if masked:
        tell(run, "forbid", index=0)
        assert {frame["option"] for frame in frames(run, 10)} == {1}


@pytest.fixture(scope="module")
def round_a_wall(tmp_path_factory):
    """A planned policy for the Go2 whose map has a wall along x = 0, up to y = 2."""
    folder, cells = tmp_path_factory.mktemp("map"), np.full((40, 40), 254, np.uint8)
    cells[10:, 19:21] = 0
    Image.fromarray(cells).save(folder / "m.pgm")
    keys = {"image": "m.pgm", "resolution": 0.2, "origin": [-4, -4, 0], "negate": 0}
    (folder / "m.yaml").write_text(json.dumps(keys | {"occupied_thresh": 0.6, "free_thresh": 0.2}))
    return load(GO2).plan(make_env(GO2_ENV), walls=folder / "m.yaml")


def test_the_route_goes_round_the_wall(round_a_wall):
    run = live(round_a_wall, make_env(GO2_ENV))
    x, y = observed(run.frame(), "achieved_goal")
    tell(run, "goal", values=[goal := -3 * np.sign(x), -3])
    route = np.array(frames(run, 1)[0]["route"])
    np.testing.assert_allclose(route[[0, -1], :2], [[x, y], [goal, -3]], atol=0.5)
    assert route[:, 1].max() > 2


def test_a_replay_shows_what_the_live_run_showed(round_a_wall, tmp_path):
    env, path = make_env(GO2_ENV), tmp_path / "run.csv"
    round_a_wall.export_onnx(tmp_path / "c.onnx")
    evaluate_onnx(tmp_path / "c.onnx", env, episodes=2, max_episode_steps=40, log=path)
    before, last = frames(live(round_a_wall, env), 38)[-2:]
    stage = replay_stage(env, round_a_wall.config.architecture.observation)
    replay = Replay("run", read_log(path, round_a_wall, None), round_a_wall, stage)
    for row in (70, 13, 37):
        tell(replay, "seek", index=row)
        frame = replay.frame()
    assert frame["option"] == last["option"]
    np.testing.assert_allclose(frame["scores"], last["scores"], atol=0.05)
    # A row holds the observation before its step. The goal's disc is not drawn from a log.
    np.testing.assert_allclose(frame["poses"], before["poses"][:-1], atol=0.02)

    checkpoint = checkpoint_of(path)
    assert checkpoint.config.name == GO2
    assert (
        "chances" not in Replay("run", read_log(path, checkpoint, None), checkpoint, stage).frame()
    )


def test_a_damaged_log_with_no_rewards_or_endings_is_shown_whole(tmp_path):
    policy, table = logged(GO2, episodes=1, steps=30)[:2]
    table = table.drop(columns=["reward", "terminated", "truncated", "decided"])
    table.loc[5, "achieved_goal_0"], table.loc[6, "orientation_0"] = np.inf, 1e30
    table.loc[7, "option"], table.loc[8:9, "fault"] = 99, 1
    table.loc[10, table.columns[1:]] = np.nan
    table.to_csv(tmp_path / "run.csv", index=False)
    stage = replay_stage(make_env(GO2_ENV), policy.config.architecture.observation)
    replay = Replay("run", read_log(tmp_path / "run.csv", policy, None), policy, stage)
    shown = [replay.frame(), *frames(replay, 29)]
    assert [i for i, frame in enumerate(shown) if frame["option"] < 0] == [7, 8, 9, 10]
    assert replay.setup()["timeline"]["marks"]["fault"] == [[8, 10]]
    assert shown[-1]["paused"]


def test_a_bag_is_replayed_as_its_csv_is(tmp_path):
    policy, table = logged(episodes=2, steps=20)
    table.to_csv(tmp_path / "run.csv", index=False)
    bag = read_log(recorded(table, Habits()).write(tmp_path / "bag"), policy, TOPICS)
    text = read_log(tmp_path / "run.csv", policy, None)
    assert bag.options.tolist() == text.options.tolist()
    assert np.flatnonzero(bag.end).tolist() == [19, 39]
    np.testing.assert_allclose(bag.observations, text.observations, atol=1e-5)


def test_a_long_timeline_stays_small_and_keeps_a_single_fault():
    options = np.random.default_rng(0).integers(3, size=1_000_000)
    drawn = timeline(options, 0, len(options), fault=np.arange(len(options)) == 777_777)
    assert drawn["marks"]["fault"] == [[777_777, 777_778]]
    assert len(json.dumps(drawn)) < 1000


def test_no_two_options_share_a_colour():
    assert len(set(map(colour, range(100)))) == 100
    policy = make_options(Corridor(), count=12).adapt(Corridor(), episodes=0)
    shown = live(policy, Corridor()).setup()["options"]
    assert [each["colour"] for each in shown] == list(map(colour, range(12)))


@contextmanager
def serving(run):
    """The page's address, from a server in a thread."""
    loop, found, ready = asyncio.new_event_loop(), [], threading.Event()
    serve = server._Server(run, server.listen("127.0.0.1", 0)).run
    task = loop.create_task(serve(lambda address: (found.append(address), ready.set())))

    def work():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    (thread := threading.Thread(target=work)).start()
    try:
        assert ready.wait(60)
        yield urlsplit(found[0])
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()


def socket_of(address, origin=None):
    url = f"ws://{address.netloc}{address.path}socket"
    return connect(url, origin=origin or f"http://{address.netloc}", proxy=None)


def next_frame(tab):
    tab.send("ready")
    while "frame" not in (message := json.loads(tab.recv(60))):
        pass
    return message["frame"]


def status_of(address, path, **headers):
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status


def test_tabs_share_one_run_which_outlives_them():
    with serving(corridor()) as address:
        with socket_of(address) as first, socket_of(address) as second:
            first.send('{"do": "force", "index": 1}')
            while next_frame(second)["forced"] != 1:
                pass
            first.close()
            assert next_frame(second)["step"] < next_frame(second)["step"]
        with socket_of(address) as third:
            assert next_frame(third)["forced"] == 1


def test_another_site_can_neither_connect_nor_rebind_its_name():
    with serving(corridor()) as address:
        for origin in ("http://site.example", "null", f"http://127.0.0.1:{address.port + 1}"):
            with pytest.raises(InvalidStatus, match="403"), socket_of(address, origin):
                pass
        rebound = f"site.example:{address.port}"
        assert status_of(address, "/socket", Host=rebound, Origin=f"http://{rebound}") == 403
        assert status_of(address, "/", Host=f"localhost:{address.port}") == 200
        assert status_of(address, "/../server.py") == 404


def test_beyond_loopback_the_page_needs_its_secret_path(monkeypatch):
    monkeypatch.setattr(server, "_is_loopback", lambda host: False)
    with serving(corridor()) as address:
        assert len(address.path) > 20
        assert [status_of(address, x) for x in ("/", "/socket", address.path)] == [403, 403, 200]
        with socket_of(address) as tab:
            assert next_frame(tab)["where"].startswith("Episode 1")


def test_a_port_in_use_is_passed_over_unless_it_was_named(cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in cli("view", GO2, "--port", port, status=1)
        monkeypatch.setattr(server, "USUAL_PORTS", [port])
        with server.listen("127.0.0.1", None) as other:
            assert other.getsockname()[1] != port


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.csv"], "Cannot read"),
        (["other.csv"], "--policy SOURCE"),
        (["other.csv", "--policy", GO2], "lacks the columns"),
        (["other.csv", "--deterministic"], "no meaning for a log"),
        ([GO2, "--policy", GO2], "except for a log"),
        ([GO2, "--env", "Pendulum-v1"], "does not fit"),
    ],
)
def test_mistakes_are_named_before_anything_is_served(arguments, cause, cli, tmp_path):
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    assert cause in cli("view", *arguments, "--port", 0, status=1)
