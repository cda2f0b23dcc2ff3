"""What happens between `run` and a peer, in the network namespace of a test."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from cyclonedds.pub import DataWriter
from puppet import Puppet, rolled
from stand_in import DOMAIN, StandIn, launch

from option_zoo.hardware.go2.messages import BUTTONS, command
from option_zoo.hardware.priority import WATCHDOG, prioritise

WALKING = 25
PATIENT = "--yes", "--lockstep"  # So that a busy machine changes nothing.
STANDING = "--option", "stand", "--seconds", "60"


def outcome(peer, run, printed):
    """`gains` has each change of the first motor's kp, and `end` is its last kp and kd."""
    gains = [each.kp for each in peer.received if each.kp in (0, WALKING, 60)]
    return {
        "printed": printed,
        "status": run.returncode,
        "gains": [kp for i, kp in enumerate(gains) if i == 0 or kp != gains[i - 1]],
        "end": peer.received[-1][2:4] if peer.received else None,
        "sound": all(each.sound for each in peer.received),
        "writers": len({each.writer for each in peer.received}),
        "calls": peer.calls,
    }


def watchdog_of(run):
    return int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text())


def spoiling(*path, value):
    def cause(peer, run):
        def spoil(state):
            for name in path[:-1]:
                state = state[name]
            state[path[-1]] = value

        peer.spoil = spoil

    return cause


def pause(peer, run):
    run.send_signal(signal.SIGSTOP)
    while peer.kp:
        peer.step()
    run.send_signal(signal.SIGCONT)


def rival(peer, run):
    writer = DataWriter(peer.participant, peer.command_topic)
    peer.spoil = lambda state: writer.write(command(0, 0, 1))


CAUSES = {
    "stop": lambda peer, run: setattr(peer, "buttons", 0x0220),
    "bad": spoiling("motor_state", "dq", value=np.nan),
    "fault": spoiling("imu_state", "gyroscope", value=60),
    "tilt": spoiling("imu_state", "quaternion", value=rolled(-46)),
    "heat": spoiling("motor_state", "temperature", value=[30] * 11 + [81] + [0] * 8),
    "battery": spoiling("bms_state", "soc", value=12),
    "signal": lambda peer, run: run.send_signal(signal.SIGHUP),
    "kill": lambda peer, run: run.kill(),
    "watchdog": lambda peer, run: os.kill(watchdog_of(run), signal.SIGKILL),
    "rival": rival,
    "silence": lambda peer, run: setattr(peer, "spoil", lambda state: False),
    "frozen": spoiling("tick", value=7),
    "pause": pause,
    "hung": lambda peer, run: os.kill(watchdog_of(run), signal.SIGSTOP),
}


def trouble(path, cause, lockstep, *flags):
    """It begins after 0.2 s of running."""
    peer, ran = StandIn(Puppet(), lockstep), []
    run = launch(path, *(PATIENT if lockstep else ["--yes"]), *(flags or STANDING))

    def script():
        if peer.kp == WALKING and not ran:
            ran.append(peer.now)
        if len(ran) == 1 and peer.now > ran[0] + 0.2:
            ran.append(CAUSES[cause](peer, run))

    printed = peer.serve(run, script)
    return outcome(peer, run, printed) | {"caused": len(ran) == 2}


def priorities(path):
    """Of the loop and of its watchdog, and whether this process could have one."""
    peer, run, found = StandIn(Puppet(), False), launch(path, "--yes", *STANDING), []

    def script():
        if peer.received and not found:
            found.extend(os.sched_getparam(x).sched_priority for x in (run.pid, watchdog_of(run)))
            run.terminate()

    peer.serve(run, script)
    return *found, prioritise(WATCHDOG)


def exception(path):
    """The driver is the Go2's, with a bug."""
    return trouble(path, "bad", True, *STANDING, "--robot", "buggy:Buggy")


def start(path, mode, rivals, charge):
    """By the remote, after sport mode."""
    peer, run = StandIn(Puppet(), True, mode), launch(path, "--lockstep", *STANDING)
    spoiling("bms_state", "soc", value=charge)(peer, run)
    writers = [DataWriter(peer.participant, peer.command_topic) for _ in range(rivals + 1)]
    schedule = {1.5: "stand", 4: "run", 5: "stand"}

    def script():
        for writer in writers if peer.mode else writers[1:]:  # The first is sport mode's.
            writer.write(command(0, 0, 1))
        peer.buttons = sum(BUTTONS[x] for at, x in schedule.items() if 0 < peer.now - at < 0.1)

    return outcome(peer, run, peer.serve(run, script))


def stubborn(path):
    """Sport mode stands, and refuses to lie down."""
    peer, run = StandIn(Puppet(), True, "mcf"), launch(path, *PATIENT, *STANDING)
    peer.refused, peer.robot.fields["joint_angles"] = [1005], np.tile([0, 0.8, -1.5], 4)
    return outcome(peer, run, peer.serve(run))


def ros(path, relay, topics, flags, messages):
    """Each of `messages` is a topic, its values, and from when to when it is sent, in robot time.

    Returns the first three targets at each 0.1 s, and the last message of each topic of ours.
    """
    from fast_dds import Peer

    ours = {"odom": "nav_msgs/msg/Odometry", "tf": "tf2_msgs/msg/TFMessage"}
    ours["active_option"] = "std_msgs/msg/String"
    peer, seen = StandIn(robot := Puppet(), True), [-1]

    def script():
        if peer.steps // 10 == seen[0]:
            return
        seen[0] = peer.steps // 10
        for topic, values, first, last in messages:
            if first <= peer.now < last:
                header = values.get("header", {})
                header = {"stamp": {"sec": peer.steps}} | header
                other.publish(topic, **values | {"header": header})
                time.sleep(0.02)  # The robot waits meanwhile.

    with Peer(relay, DOMAIN, topics, ours) as other:
        run = launch(path, *PATIENT, *flags)
        printed = peer.serve(run, script)
    odom, tf = (other.heard[name][-1:] for name in ("odom", "tf"))
    moves = [each.transforms[0] for each in tf]
    return outcome(peer, run, printed) | {
        "targets": [each[0, :3].tolist() for each in robot.sent[::20]],
        "options": [each.data for each in other.heard["active_option"]],
        "frames": [(x.header.frame_id, x.child_frame_id) for x in odom + moves],
        "x": [x.pose.pose.position.x for x in odom] + [x.transform.translation.x for x in moves],
    }
