"""`run`, with the robot in this process."""

import os
import signal
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numpy as np
import pandas as pd
import pytest
from bodies import NoisyGo2
from drift import drift
from marks import slow_except
from puppet import Puppet, rolled
from robot_files import planned, rewritten, toy
from scipy.spatial.transform import Rotation

import option_zoo
from option_zoo import OptionZooError
from option_zoo.base.interrupts import Interrupts
from option_zoo.cli.rehearsal import SimulatedGo2
from option_zoo.hardware import Body, Reading, geometry, open_file, operator, pace
from option_zoo.hardware.arguments import parse_arguments
from option_zoo.hardware.command import main
from option_zoo.hardware.go2.body import GO2
from option_zoo.hardware.link import Link
from option_zoo.hardware.loop import Loop
from option_zoo.hardware.orders import Goal, Orders, Route, SentGoals, Velocities
from option_zoo.hardware.pilot import Pilot
from option_zoo.hardware.rays import Rays
from option_zoo.hardware.safety import Stop
from option_zoo.hardware.senses import Feed, Senses
from option_zoo.hardware.task import choose_senses
from option_zoo.hardware.watchdog import NoWatchdog
from option_zoo.hardware.wiring import Wiring

PASSIVE, STIFF, WALKING = 0, 60, 25  # kp of the first joint.
REST = np.array([-0.1, 0.8, -1.5, 0.1, 0.8, -1.5, -0.1, 1.0, -1.5, 0.1, 1.0, -1.5])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("controllers")
    planned().export_onnx(go2 := folder / "go2.onnx")
    planned().export_onnx(masked := folder / "masked.onnx", option_mask=True)
    return SimpleNamespace(
        go2=go2,
        masked=masked,
        toy=toy(go2, folder / "toy.onnx", gets_up=False),
        getting_up=toy(go2, folder / "getting_up.onnx", gets_up=True),
    )


def run(path, robot, *flags):
    main([str(path), "--robot", "sim", "--lockstep", *map(str, flags)], "run", lambda _: robot)


def drive(path, robot, orders, senses=None, word=None, seconds=3):
    """The loop, with parts of the test's own. `orders` makes them from the file's metadata."""
    file = open_file(path)
    wiring = Wiring(file.metadata, robot.body)
    link = Link(robot, pace.Lockstep(wiring.period), NoWatchdog(), Interrupts())
    parts = Pilot(file, wiring), wiring.rest, senses or Senses(robot.body), orders(file.metadata)
    loop = Loop(link, *parts, word or operator.Operator(), print, seconds=seconds)
    loop.check()
    loop.run()


def phases(robot):
    """The gains that it held, and when each began."""
    held = [(x[1, 0], i * 0.005) for i, x in enumerate(robot.sent) if x[1, 0] in (0, 25, 60)]
    return [next(group) for _, group in groupby(held, lambda each: each[0])]


def gains(robot):
    return [kp for kp, _ in phases(robot)]


def pressing(schedule, then=lambda robot: None):
    """A script that holds each word's buttons for 0.1 s from its time."""

    def script(robot):
        assert robot.now < 40
        held = (word for start, word in schedule.items() if 0 <= robot.now - start < 0.1)
        robot.extras["pressed"] = frozenset(held)
        then(robot)

    return script


def test_it_stands_up_visits_its_goals_and_lies_down(files, capsys):
    robot = SimulatedGo2()
    run(files.go2, robot, "--yes", "--goal", "1,0.5", "--goal", "-0.5,1")
    assert np.hypot(*(robot.data.qpos[:2] - (-0.5, 1))) < 0.3
    assert robot.data.qpos[2] < 0.12 and not robot.model.actuator_gainprm[:, 0].any()
    printed = capsys.readouterr().out
    assert printed.count("Reached") == 2 and "Timing:" in printed


@pytest.mark.slow
def test_a_file_in_another_order_drives_the_same_joints(files, tmp_path):
    fields = [each.name for each in open_file(files.go2).metadata.fields]
    planned().export_onnx(tmp_path / "c.onnx", actuators=GO2.joints[::-1], fields=fields[::-1])
    one, other = Puppet(), Puppet()
    run(files.go2, one, "--yes", "--goal", "2,1", "--seconds", 0.2)
    run(tmp_path / "c.onnx", other, "--yes", "--goal", "2,1", "--seconds", 0.2)
    np.testing.assert_allclose(one.sent[:700], other.sent[:700], atol=1e-4)
    assert WALKING in gains(one)


def test_elements_are_matched_by_name(files, tmp_path):
    def reorder(fields):
        fields[4]["elements"].reverse()
        fields[6]["elements"] = list("xyzw")

    contract = open_file(rewritten(files.go2, tmp_path / "c.onnx", fields=reorder)).metadata
    values = {each.name: np.arange(each.size) for each in contract.fields}
    (wiring := Wiring(contract, GO2)).join_fields(values)
    obs = wiring.observation(values)[0]
    assert obs[8:20].tolist() == list(range(12))[::-1] and obs[32:].tolist() == [1, 2, 3, 0]


def first(**values):
    return lambda items: items[0].update(values)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"actuators": first(name="knee")}, "it drives knee"),
        ({"actuators": first(scale=57.3)}, "action_scale"),
        ({"actuators": first(kp=None)}, "no gains"),
        ({"actuators": first(kp=200)}, "kp 200"),
        ({"actuators": first(low=-2)}, "FR_hip beyond"),
        ({"actuators": first(neutral=1.5, low=None, high=None)}, "FR_hip beyond"),
        ({"wrappers": ["NormalizeObservation"]}, "NormalizeObservation"),
        ({"control_period": None}, "period is unknown"),
        ({"fields": first(name="height")}, "it reads height"),
        ({"fields": first(name="ranges")}, "--rays"),
        ({"fields": first(size=3)}, "3 values of achieved_goal"),
        ({"fields": first(units="mm")}, "in mm"),
        ({"simulation": lambda x: x["robot"].update(mass=60)}, "60 kg"),
        ({"fields": [3]}, "damaged"),
        ({"contract_version": 2}, "newer contract"),
    ],
)
def test_a_file_that_does_not_fit_moves_nothing(changes, cause, files, tmp_path):
    robot = Puppet()
    with pytest.raises(OptionZooError, match=cause):
        run(rewritten(files.go2, tmp_path / "c.onnx", **changes), robot, "--yes", "--goal", "1,0")
    assert robot.sent == []


@pytest.mark.parametrize("name", ["format-1", "format-4"])
def test_released_controllers_open_on_a_robot_s_computer(name):
    file = open_file(Path(__file__).parent / "fixtures" / name / "controller.onnx")
    obs = np.ones((1, sum(each.size for each in file.metadata.fields)), np.float32)
    outputs = file.step(obs, file.initial_state(), file.draw_noise(np.random.default_rng(0)))
    assert outputs.action.shape == (1, len(file.metadata.actuators))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--robot go2 --interface eth0 --yes", "--yes would be unsafe"),
        ("--robot go2 --interface eth0 --simulator", "--simulator would be unsafe"),
        ("--robot go2 --lockstep", "--lockstep would be unsafe"),
        ("--robot go2 --goal 1,1", "--interface"),
        ("--robot spot --goal 1,1", "go2, sim or MODULE:CLASS"),
        ("--robot nowhere:Arm --goal 1,1", "Cannot find the driver"),
        ("--robot sim --goal 1", "as in 2,1"),
        ("--robot sim --goal 1,nan", "as in 2,1"),
        ("--robot sim --goal 1,1,0", "does not read desired_heading"),
        ("--robot sim --seconds 0", "above 0"),
        ("--robot sim", "no --goal needs ROS 2"),
        ("--robot sim --option forward", "--option-mask"),
        ("--robot sim --option froward", "Did you mean 'forward'"),
        ("--robot sim --goal 1,1 --log missing/run.csv", "Cannot write"),
    ],
)
def test_mistaken_flags_are_refused(flags, cause, files, cli):
    assert cause in cli("run", files.go2, *flags.split(), status=1)


def test_each_phase_waits_for_the_remote(files):
    """A button that is held from the start, or pressed out of turn, says nothing."""
    held = dict.fromkeys(np.arange(0, 2, 0.05), "stand")
    robot = Puppet(pressing(held | {2.5: "run", 3: "stand", 3.5: "run", 7: "run", 8: "stand"}))
    run(files.go2, robot, "--goal", "50,0")
    assert gains(robot) == [PASSIVE, STIFF, WALKING, STIFF, PASSIVE]
    assert [at for _, at in phases(robot)[1:3]] == pytest.approx([3, 7], abs=0.03)
    sent = np.array(robot.sent)
    stiff = sent[:, 1, 0] == STIFF
    np.testing.assert_allclose(sent[stiff][-1, 0], GO2.lying)
    assert abs(np.diff(sent[:, 0], axis=0))[stiff[1:] & stiff[:-1]].max() < 1.3 * 0.005


def test_the_keyboard_counts_only_a_key_that_follows_the_question(monkeypatch):
    clock, (keys, typed) = SimpleNamespace(now=1.0), os.pipe()
    monkeypatch.setattr(operator, "time", SimpleNamespace(monotonic=lambda: clock.now))
    keyboard, reading = operator.Keyboard(keys), Reading(0, {})

    def press_at(now):
        clock.now = now
        os.write(typed, b"\n")
        while keyboard._pressed != now:
            os.sched_yield()
        keyboard.listen(now, reading)

    keyboard.ask("stand")
    press_at(1.1)
    assert keyboard.heard == set()
    press_at(2.0)
    assert keyboard.heard == {"stand"}
    keyboard.ask("run")
    os.close(typed)
    keyboard._reader.join()
    with pytest.raises(Stop, match="--yes"):
        keyboard.listen(3, reading)


def fail(robot):
    raise ZeroDivisionError("a bug")


TROUBLES = {
    "stop was pressed": lambda robot: robot.extras.update(pressed={"stop"}),
    "gyro is not finite": lambda robot: robot.fields.update(gyro=np.full(3, np.nan)),
    "not a unit quaternion": lambda robot: robot.fields.update(orientation=np.zeros(4)),
    "FR_calf at 0.00": lambda robot: robot.fields.update(joint_angles=np.zeros(12)),
    "impossibly fast": lambda robot: robot.fields.update(joint_velocities=np.full(12, 500)),
    "tilted past 45": lambda robot: robot.fields.update(orientation=rolled(-46)),
    "hot": lambda robot: robot.extras.update(temperature=80),
    "battery": lambda robot: robot.extras.update(battery=19),
    "SIGTERM": lambda robot: robot.kp and signal.raise_signal(signal.SIGTERM),
    "a bug": fail,
}


@pytest.mark.parametrize("when", slow_except([1.5, 3.5], 3.5), ids=["rising", "running"])
@pytest.mark.parametrize("cause", TROUBLES)
def test_the_next_command_after_trouble_is_passive(cause, when, files):
    robot = Puppet(lambda robot: robot.now >= when and TROUBLES[cause](robot))
    with pytest.raises((OptionZooError, ZeroDivisionError), match=cause):
        run(files.toy, robot, "--yes", "--option", "stand", "--seconds", 5)
    assert phases(robot)[-1] == (PASSIVE, when)
    assert robot.now >= when + 1.9


def test_joints_that_do_not_follow_are_not_driven_further(files):
    robot = Puppet()
    robot.obeys = False
    with pytest.raises(OptionZooError, match="did not follow"):
        run(files.go2, robot, "--yes", "--goal", "1,0", "--seconds", 1)
    assert gains(robot) == [PASSIVE, STIFF, PASSIVE]


def test_it_lies_down_when_the_remote_falls_silent(files):
    def lose(robot):
        if robot.now > 5:
            robot.extras["pressed"] = None

    robot = Puppet(pressing({1.5: "stand", 4: "run"}, lose))
    with pytest.raises(OptionZooError, match="remote fell silent"):
        run(files.toy, robot, "--option", "stand")
    assert gains(robot) == [PASSIVE, STIFF, WALKING, STIFF, PASSIVE]


@pytest.mark.parametrize("roll", [35, 170], ids=["by its own choice", "on its back"])
def test_getting_up_waits_for_the_operator(roll, files):
    def fall(robot):
        robot.fields["orientation"] = rolled(roll if 5 <= robot.now < 11 else 0)

    schedule = {1.5: "stand", 4: "run", 5.5: "stand", 8: "run", 10: "stand", 16: "stand"}
    robot = Puppet(pressing(schedule, fall))
    run(files.getting_up, robot, "--option", "stand")
    rolling = [i * 0.005 for i, x in enumerate(robot.sent) if np.allclose(x[0], REST + 0.2)]
    assert phases(robot)[3] == (PASSIVE, pytest.approx(5, abs=0.021))
    assert phases(robot)[4][1] == pytest.approx(10, abs=0.03)
    assert gains(robot)[4:] == [WALKING] * (roll > 45) + [STIFF, PASSIVE]  # Nobody said to run.
    if roll > 45:
        assert (rolling[0], rolling[-1]) == pytest.approx((10, 11), abs=0.03)
    else:
        assert rolling == []


@pytest.mark.parametrize("masked", [True, False])
def test_the_go2_gets_up_from_its_back_and_then_visits_its_goal(masked, tmp_path, capsys):
    policy = option_zoo.load("go2-famp-11opt").plan(option_zoo.make_env("option_zoo/Go2-v0"))
    policy.export_onnx(tmp_path / "c.onnx", option_mask=masked)
    robot = SimulatedGo2()
    robot.data.qpos[3:7] = 0, 1, 0, 0
    run(tmp_path / "c.onnx", robot, "--yes", "--goal", "1,0")
    assert "Reached" in capsys.readouterr().out
    assert robot.data.xmat[1, 8] > 0.95


@pytest.mark.parametrize("clearance", [0.36, 0])
def test_a_file_s_own_rays_are_used_if_they_start_at_the_centre(clearance, files, tmp_path):
    scan = {"rays": [-1, 0, 1], "length": 3, "clearance": clearance}
    contract = open_file(rewritten(files.go2, tmp_path / "c.onnx", scan=scan)).metadata
    arguments = parse_arguments(["c.onnx", "--robot", "go2", "--interface", "lo"], "run")
    asked = []
    node = SimpleNamespace(subscribe_ranges=lambda topic, rays: asked.append(rays))
    with nullcontext() if clearance else pytest.raises(OptionZooError, match="keeps only 0.00 m"):
        choose_senses(arguments, contract, GO2, lambda purpose: node)
        assert (asked[0].angles.tolist(), asked[0].length) == ([-1, 0, 1], 3)


def test_getting_up_is_given_up(files):
    robot = Puppet()
    robot.fields["orientation"] = rolled(170)
    with pytest.raises(OptionZooError, match="Nothing was started: the body tilted"):
        run(files.toy, robot, "--yes", "--option", "stand")
    assert robot.sent == []
    with pytest.raises(OptionZooError, match="could not get up"):
        run(files.getting_up, robot, "--yes", "--option", "stand")
    assert gains(robot) == [PASSIVE, WALKING, PASSIVE]


@pytest.mark.parametrize("ending", [None, np.array([np.nan, 0, 0])], ids=["silence", "NaN"])
def test_velocities_are_clipped_and_expire(ending, files):
    robot = Puppet()

    def receive():
        return np.array([9, -0.2, -9]) if robot.now < 4 else ending

    drive(files.toy, robot, lambda contract: Velocities(contract, "drive", receive), seconds=4)
    commands = 10 * (np.array(robot.sent)[:, 0, :3] - REST[:3] - 0.1)
    np.testing.assert_allclose(commands[790], (1.5, -0.2, -0.5), atol=1e-5)
    np.testing.assert_allclose(commands[840 if ending is None else 805], 0, atol=1e-5)
    assert phases(robot)[3] == (STIFF, pytest.approx(5.75, abs=0.1))


@pytest.mark.parametrize(("every", "held"), [(2, 4), (5, 7), (20, 8)])
def test_a_velocity_holds_until_the_next_is_overdue(every, held, files):
    """In control steps."""
    sent = [np.ones(3) if step % every == 0 and step <= 200 else None for step in range(220)]
    orders = Velocities(open_file(files.toy).metadata, "drive", iter(sent).__next__)
    moving = []
    for step in range(220):
        orders.update(0.02 * step, np.zeros(3))
        moving.append(orders.fields is not None)
    assert sum(moving[200:]) == held and all(moving[:200]) == (every <= 5)


def test_after_stale_odometry_it_stands_until_the_operator_says_to_run(files):
    robot = Puppet(pressing({1.5: "stand", 4: "run", 5: "run", 11: "run", 12: "stand"}))

    def receive():
        return np.array([10, 20, np.pi / 2]) if 4.5 < robot.now < 6 or robot.now > 10 else None

    senses, goals = Senses(GO2, Feed("odometry", receive, np.zeros(3))), []

    def route(contract):
        goals.append(Route(contract, print, [Goal(np.array([2, 1]))]))
        return goals[0]

    drive(files.masked, robot, route, senses, operator.Remote(GO2.buttons), seconds=20)
    assert gains(robot) == [PASSIVE, STIFF, WALKING, STIFF, WALKING, STIFF, PASSIVE]
    assert [at for _, at in phases(robot)[2:5]] == pytest.approx([5, 8.2, 11], abs=0.06)
    np.testing.assert_allclose(goals[0].fields["desired_goal"], (9, 22))


def test_a_goal_from_before_the_start_is_dropped_and_a_bad_one_cancels(files):
    sent = [Goal(np.ones(2), 0), None, Goal(np.array([3, 0]), 1), Goal(np.full(2, 1e30), 0)]
    orders = SentGoals(open_file(files.go2).metadata, print, lambda: sent.pop(0))
    orders.begin(pose := np.zeros(3))
    aims = [(orders.update(0, pose), orders.fields)[1] for _ in range(3)]
    assert aims[0] is None and aims[1]["desired_goal"].tolist() == [3, 0] and aims[2] is None


def test_a_file_that_will_not_stop_is_stood_without_a_fall(files):
    def stubborn(contract):
        orders = Orders(contract, ["forward"])
        orders.stopping = orders.allowed
        return orders

    robot = NoisyGo2(0, friction=1.0)
    drive(files.masked, robot, stubborn, seconds=1)  # A tilt would raise.
    assert robot.data.qpos[0] > 1.4 and robot.data.qpos[2] < 0.12


def test_deadlines_are_counted_and_enforced(monkeypatch):
    clock = SimpleNamespace(now=0.0, process_time=lambda: 0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(pace, "time", clock)

    def ticks(*costs):
        timer = pace.RealTime(0.02)
        timer.start()
        for cost in costs:
            clock.sleep(cost)
            timer.check_in_time()
            timer.wait()
        return timer

    assert "3 of 10 deadlines" in ticks(0.001, 0.013, *[0.001] * 6).report()
    with pytest.raises(Stop, match="missed, for 44 ms"):
        ticks(0.001, 0.041)
    with pytest.raises(Stop, match="half of the last second"):
        ticks(*[0.0085] * 100)
    with pytest.raises(Stop, match="stale, by 101 ms"):
        ticks().check_fresh(Reading(clock.now - 0.101, {}))


def test_the_legs_and_ranges_are_the_simulator_s():
    robot, rng = SimulatedGo2(), np.random.default_rng(0)
    np.testing.assert_allclose(robot.model.jnt_range[1:].T, [GO2.low, GO2.high])
    robot.data.qpos[:3], robot.data.qpos[7:] = 0, rng.uniform(GO2.low, GO2.high)
    mujoco.mj_kinematics(robot.model, robot.data)
    feet = [robot.data.geom(leg).xpos for leg in ("FR", "FL", "RR", "RL")]
    found = GO2.legs.feet(robot.data.qpos[7:].reshape(4, 3))
    np.testing.assert_allclose(found, feet, atol=0.0021)  # The model's feet are 2 mm back.


def test_rotations_agree_with_scipy():
    for turn in Rotation.random(20, random_state=0):
        quaternion = turn.as_quat(scalar_first=True)
        np.testing.assert_allclose(geometry.rotation(quaternion), turn.as_matrix(), atol=1e-9)
        assert geometry.heading_of(quaternion) == pytest.approx(turn.as_euler("ZYX")[0])
        assert geometry.tilt_of(quaternion) == pytest.approx(np.arccos(turn.as_matrix()[2, 2]))
        yawed = (Rotation.from_euler("z", 1) * turn).as_matrix()
        np.testing.assert_allclose(geometry.rotation(geometry.yawed(quaternion, 1)), yawed)


def test_odometry_follows_a_slippery_walk_with_noisy_sensors(files):
    share, walked = drift(files.masked, 0, 0.4, 5, ["forward"])
    assert walked > 3 and share < 0.03


def test_rays_from_the_body_s_centre_meet_a_wall_that_a_turned_scanner_sees():
    beams = np.linspace(-2, 2, 401)
    towards = np.cos(beams + 0.5)  # The wall is at x = 1.2, and the scanner at x = 0.2.
    ranges = np.where(towards > 0.1, 1 / towards, np.inf)
    limits = {"range_min": 0.1, "range_max": 12}
    scan = SimpleNamespace(angle_min=-2, angle_increment=0.01, ranges=ranges, **limits)
    rays = Rays(np.array([-0.6, 0, 1.2, 2]), 2, np.array([0.2, 0.1, 0.5]))
    np.testing.assert_allclose(rays.measure(scan), [1.2 / np.cos(0.6), 1.2, 2, 2], atol=0.03)
    assert replace(rays, angles=np.array([-2])).measure(scan) is None  # It cannot see there.
    ranges[140:160] = np.nan
    assert rays.measure(scan) is None


def test_the_log_is_learned_from_and_never_overwritten(files, tmp_path):
    flags = "--yes", "--goal", "1,0", "--goal", "1,1", "--log", tmp_path / "run.csv"
    run(files.go2, SimulatedGo2(), *flags)
    log = pd.read_csv(tmp_path / "run.csv")
    places, goals = (log.filter(like=x).to_numpy() for x in ("achieved_goal", "desired_goal"))
    near = np.hypot(*(places[1:] - goals[:-1]).T) < 0.3
    assert (log.reward[:-1] == near).all() and near.any() and log.truncated.sum() == 2
    with pytest.warns(option_zoo.OptionZooWarning, match="too few steps"):
        assert planned().update(tmp_path / "run.csv").history[-1]["steps"] == len(log)
    with pytest.raises(OptionZooError, match="never overwritten"):
        run(files.go2, Puppet(), *flags)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs a disk that is full.")
def test_it_lies_down_when_the_log_cannot_be_written(files):
    robot = Puppet()
    with pytest.raises(OptionZooError, match="log could not be written"):
        run(files.go2, robot, "--yes", "--goal", "50,0", "--log", "/dev/full", "--seconds", 60)
    assert gains(robot) == [PASSIVE, STIFF, WALKING, STIFF, PASSIVE]


def test_a_robot_with_no_servos_gets_the_file_s_own_actions(tmp_path):
    env = option_zoo.make_env("option_zoo/AntMaze-v0", task=9)
    option_zoo.load_policy("antmaze-famp-3opt").export_onnx(tmp_path / "c.onnx")
    file, obs = open_file(tmp_path / "c.onnx"), np.float32([env.reset(seed=0)[0]])
    ends = np.cumsum([each.size for each in file.metadata.fields])
    fields = dict(zip([x.name for x in file.metadata.fields], np.split(obs[0], ends), strict=False))
    sent = []

    class Ant(option_zoo.hardware.Driver):
        body = Body([each.name for each in file.metadata.actuators], servos=False)

        def read(self):
            return Reading(0, fields)

        def send(self, targets, kp, kd):
            sent.append(targets)

    run(tmp_path / "c.onnx", Ant(), "--yes", "--seconds", 0.1)
    first_move = next(each for each in sent if each.any())
    np.testing.assert_allclose(first_move, file.step(obs, file.initial_state()).action[0])
    assert not sent[-1].any()
