"""`option-zoo run` on the Go2, against simulators. DDS stays in a network namespace of its own.

route      Four goals over 10 m or more by leg odometry, in lockstep, for 10 routes.
odometry   The drift of leg odometry in 60 s, with noisy sensors.
damping    From killing or stopping the loop to the watchdog's first command.
cmd_vel    Following velocities from Fast DDS, and standing when they cease.
timing     Five minutes in real time.

The last three need a quiet machine.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import fast_dds
import numpy as np
import trials
from drift import drift
from isolation import isolated, unshare

import option_zoo

GO2, FIRST_SEED = "go2-famp-11opt", 1000
VELOCITIES = [(1, 0, 0), (0.5, 0, 0), (-0.5, 0, 0), (0, 0.3, 0), (0, -0.3, 0), (0, 0, 0.8)]
VELOCITIES += [(0.25, 0, 0), (0.6, 0, 0.5), (0.4, -0.2, -0.4), (-0.3, 0.2, 0.3)]


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + (1 if arguments.smoke else count))


def route():
    for seed in seeds(10):
        rng = np.random.default_rng(seed)
        legs = rng.uniform(2.6, 3.4, 4) * np.exp(1j * rng.uniform(-np.pi, np.pi, 4))
        legs = legs[:1] / 4 if arguments.smoke else legs
        goals = [(round(each.real, 2), round(each.imag, 2)) for each in legs.cumsum()]
        end = isolated(trials.route, planned, goals, arguments.peer, arguments.python)
        gap = np.hypot(*np.subtract(end["position"][:2], goals[-1]))
        print(
            f"route {seed}: exit {end['status']}, {end['printed'].count('Reached')} goals over "
            f"{abs(legs).sum():.1f} m, {gap:.2f} m from the last, {end['position'][2]:.2f} m high, "
            f"kp {end['kp']:g}, checksums {'right' if end['crc'] else 'WRONG'}"
        )


def odometry():
    names = option_zoo.load(GO2).option_names[:7]
    seconds = 2 if arguments.smoke else 60
    for friction in (0.4, 1.0):
        for label, options, count in (("mixed", names, 10), ("straight", ["forward"], 3)):
            runs = [
                drift(masked, x, friction, seconds, options, arguments.xml) for x in seeds(count)
            ]
            shares, walked = np.transpose(runs)
            print(
                f"odometry, friction {friction}, {label}: mean {shares.mean():.2%}, worst "
                f"{shares.max():.2%}, of {walked.mean():.0f} m in {len(runs)} runs"
            )


def damping():
    for name in ("SIGKILL", "SIGSTOP"):
        waits = 1000 * np.array([isolated(trials.damping, planned, name, x) for x in seeds(20)])
        print(f"damping after {name}: median {np.median(waits):.1f} ms, worst {waits.max():.1f} ms")


def cmd_vel():
    option_zoo.load(GO2).with_commands({"drive": "command"}).save(folder / "drive")
    option_zoo.load_policy(folder / "drive").export_onnx(folder / "drive.onnx", option_mask=True)
    velocities = VELOCITIES[:1] if arguments.smoke else VELOCITIES
    found = isolated(trials.following, folder / "drive.onnx", velocities, fast_dds.build(folder))
    for wanted, (mean, stopping, strayed) in zip(velocities, found, strict=True):
        error = np.subtract(mean, wanted)
        print(
            f"cmd_vel {wanted}: off by {np.hypot(*error[:2]):.3f} m/s and {abs(error[2]):.3f} "
            f"rad/s, still after {stopping:.2f} s, then within {strayed:.3f} m"
        )


def timing():
    seconds, relay = 2 if arguments.smoke else 300, fast_dds.build(folder)
    found = isolated(trials.endurance, planned, seconds, relay, folder / "log.csv")
    print(found["printed"])
    print(f"With its watchdog, {found['core']:.1%} of a core. {found['rate']:.1f} Hz arrived.")


PARTS = {each.__name__: each for each in (route, odometry, damping, cmd_vel, timing)}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
parser.add_argument("--smoke", action="store_true", help="on tiny budgets")
parser.add_argument("--xml", help="for odometry: Unitree's go2.xml, in place of our model")
parser.add_argument("--peer", help="for route: a command that starts a simulator in lockstep")
parser.add_argument("--python", help="for route: the one that runs the loop")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - PARTS.keys():
    parser.error(f"there is no part {unknown.pop()!r}")

with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    planned, masked = folder / "planned.onnx", folder / "masked.onnx"
    policy = option_zoo.load(GO2).plan(option_zoo.make_env("option_zoo/Go2-v0"))
    policy.export_onnx(planned)
    policy.export_onnx(masked, option_mask=True)
    lacking = None
    for part in arguments.parts:
        if part != "odometry" and unshare() is None:
            lacking = "This needs a network namespace, which cannot be made here."
        elif part in ("cmd_vel", "timing") and not fast_dds.can_build():
            lacking = fast_dds.LACKING
        else:
            try:
                PARTS[part]()
            except subprocess.CalledProcessError as error:
                if error.returncode != trials.BUSY:
                    raise
                lacking = f"{part} needs a quieter machine."
if lacking:
    print(lacking, file=sys.stderr)
    sys.exit(77)
