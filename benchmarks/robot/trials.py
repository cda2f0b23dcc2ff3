"""Runs of the command against a peer. Each is to be called through `isolated`."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from bodies import NoisyGo2
from stand_in import DOMAIN, STATE_PERIOD, StandIn, launch

from option_zoo.hardware.geometry import heading_of

WALKING_KP = 25
BUSY = 77  # An exit status.
HOLD, SETTLING, SILENCE = 4.0, 1.0, 3.0  # Seconds of each velocity, of those unscored, and after.
STILL = 0.1  # m/s and, for turning, twice as many rad/s.
PROMPT = 0.5  # Seconds.


def _give_up(printed):
    """The loop rightly goes passive on a machine that is too busy."""
    print(printed, file=sys.stderr)
    sys.exit(BUSY if "stale" in printed or "passive: deadlines" in printed else 1)


def goal_flags(goals):
    return [word for x, y in goals for word in ("--goal", f"{x},{y}")]


def real_time_stand_in(seed):
    robot = NoisyGo2(seed)
    robot.model.opt.timestep = STATE_PERIOD
    return StandIn(robot, lockstep=False)


def route(path, goals, peer_command, python):
    """In lockstep. A peer's last line is JSON, with its `position`, `tilt`, `kp` and `crc`."""
    flags = "--simulator", "--lockstep", "--yes", *goal_flags(goals)
    if peer_command is None:
        peer = StandIn(NoisyGo2(0), lockstep=True)
        printed = peer.serve(run := launch(path, *flags, python=python))
        sound = all(each.sound for each in peer.received)
        truth = {"position": peer.robot.data.qpos[:3].tolist(), "kp": peer.kp, "crc": sound}
    else:
        with subprocess.Popen(shlex.split(peer_command), stdout=subprocess.PIPE) as other:
            run = launch(path, *flags, python=python)
            printed = run.communicate()[0]
            truth = json.loads(other.communicate()[0].splitlines()[-1])
    return truth | {"status": run.returncode, "printed": printed}


def damping(path, name, seed):
    """The seconds from that signal, sent in mid-walk, to the arrival of a damping command."""
    peer, run = real_time_stand_in(seed), launch(path, "--yes", "--goal", "50,0")
    try:
        while peer.kp != WALKING_KP:
            if run.poll() is not None:
                _give_up(run.stdout.read())
            peer.step()
        for _ in range(np.random.default_rng(seed).integers(100, 300)):
            peer.step()
        if peer.kp != WALKING_KP:
            _give_up(peer.serve(run))
        loop, sent = peer.received[-1].writer, time.monotonic()
        run.send_signal(getattr(signal, name))
        while peer.kp and time.monotonic() < sent + 5:
            peer.step()
        last = peer.received[-1]
        assert (last.kp, last.kd) == (0, 3) and last.writer != loop
        return last.time - sent
    finally:
        run.kill()
        run.communicate()


def _cpu_seconds(pid):
    """Of a process and its children."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return own + sum(map(_cpu_seconds, children))


def endurance(path, seconds, relay, log):
    """Round a square in real time, with a log, and with a listener on each of its ROS topics."""
    from fast_dds import Peer

    corners = [(3, 0), (3, 3), (0, 3), (0, 0)] * int(seconds)
    topics = {"odom": "nav_msgs/msg/Odometry", "tf": "tf2_msgs/msg/TFMessage"}
    peer, samples = real_time_stand_in(0), []

    def sample():
        if peer.kp == WALKING_KP and peer.steps % 250 == 0:
            samples.append((time.monotonic(), _cpu_seconds(run.pid), len(peer.received)))
            for heard in listener.heard.values():
                heard.clear()

    with Peer(relay, DOMAIN, {}, topics) as listener:
        run = launch(path, "--yes", "--seconds", str(seconds), "--log", log, *goal_flags(corners))
        printed = peer.serve(run, sample, seconds + 60)
    if run.returncode:
        _give_up(printed)
    wall, cpu, commands = np.subtract(samples[-1], samples[0])
    report = "\n".join(x for x in printed.splitlines() if not x.startswith("Reached"))
    return {"printed": report, "core": cpu / wall, "rate": commands / wall}


def following(path, velocities, relay):
    """In real time, each is sent at 20 Hz and then falls silent.

    For each: the mean true velocity, the seconds from its last message until the robot is first
    still, and how far the body then strays from where it was at `PROMPT`. Speeds are taken over
    0.1 s, and dated by its middle.
    """
    from fast_dds import Peer

    peer, track, last_sent = real_time_stand_in(0), [], {}
    began, sent = None, 0.0

    def script():
        nonlocal began, sent
        now, qpos = time.monotonic(), peer.robot.data.qpos
        track.append((now, peer.now, *qpos[:2], heading_of(qpos[3:7])))
        if began is None and peer.kp:
            began = now + 4  # It has stood up by then.
        if began is None or now < max(began, sent + 0.05):
            return
        number, within = divmod(now - began, HOLD + SILENCE)
        if number >= len(velocities):
            run.send_signal(signal.SIGINT)
            began = np.inf
        elif within < HOLD:
            forward, left, turning = velocities[int(number)]
            ros.publish("cmd_vel", linear={"x": forward, "y": left}, angular={"z": turning})
            sent = last_sent[int(number)] = now

    with Peer(relay, DOMAIN, {"cmd_vel": "geometry_msgs/msg/Twist"}, {}) as ros:
        printed = peer.serve(run := launch(path, "--yes"), script, 600)
    if "SIGINT" not in printed:
        _give_up(printed)
    return [_followed(np.array(track), last) for last in last_sent.values()]


def _followed(track, last_sent):
    wall, simulated, x, y, heading = track.T
    heading = np.unwrap(heading)
    ahead = np.diff(x + 1j * y) * np.exp(-1j * heading[1:])
    steady = (wall[1:] > last_sent - HOLD + SETTLING) & (wall[1:] <= last_sent)
    moved = ahead[steady].real.sum(), ahead[steady].imag.sum(), np.diff(heading)[steady].sum()
    span = round(0.1 / STATE_PERIOD)
    speeds = np.hypot(x[span:] - x[:-span], y[span:] - y[:-span]) / 0.1
    turning = abs(heading[span:] - heading[:-span]) / 0.1
    since = (wall[span:] + wall[:-span]) / 2 - last_sent
    still = (speeds < STILL) & (turning < 2 * STILL) & (since > 0)
    resting = (x + 1j * y)[(wall > last_sent + PROMPT) & (wall < last_sent + SILENCE)]
    mean = np.divide(moved, np.diff(simulated)[steady].sum())
    return mean.tolist(), since[still].min(), abs(resting - resting[0]).max()
