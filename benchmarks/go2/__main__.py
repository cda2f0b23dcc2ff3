"""The figures of docs/go2.md. Each command takes a checkpoint first.

gaits SOURCE GO2_XML [CONDITION…]   On Unitree's MuJoCo model.
pybullet SOURCE GO2_URDF            Needs `pip install pybullet`.
goals SOURCE [TASK…]                Adapts with seeds 100 to 102.

FIRST_SEED and EPISODES in the environment replace the protocol's, for choosing among runs.
"""

import os
import sys
import tempfile

import numpy as np
from protocol import AIMS, FIELDS, Condition, score

import option_zoo

FIRST_SEED = int(os.environ.get("FIRST_SEED", 1000))
CONDITIONS = {
    "plain": Condition(),
    "delay": Condition(delay=2),
    "payload": Condition(payload=3),
    "friction": Condition(friction=0.4),
    "bumps": Condition(bumps=0.03),
    "push1": Condition(push=1),
    "push2": Condition(push=2),
    "slope": Condition(slope=np.radians(5)),
    "together": Condition(delay=2, payload=3, bumps=0.03, push=1),
}


def scored(source, robot, condition, episodes):
    seeds = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("EPISODES", episodes)))
    with tempfile.TemporaryDirectory() as folder:
        order = [*FIELDS, "achieved_goal", "desired_goal", "heading"]
        option_zoo.load_policy(source).export_onnx(
            f"{folder}/c.onnx", fields=order, option_mask=True
        )
        return score(robot, f"{folder}/c.onnx", condition, seeds)


def describe(velocities):
    along = (velocities * np.sign(AIMS)).sum(1)[1:].round(2)
    errors = np.hypot(*(velocities - AIMS).T[:2]).max(), abs(velocities - AIMS)[:, 2].max()
    return "speeds {}, off by {:.3f} m/s and {:.3f} rad/s at most".format(along, *errors)


def gaits(source, path, *names):
    from in_mujoco import Robot

    for name in names or CONDITIONS:
        figures = scored(source, Robot(path, CONDITIONS[name]), CONDITIONS[name], 100)
        line = f"{name}: {figures.pop('falls')} falls; {describe(figures.pop('velocities'))}"
        rest = (f"{key} {value:.4f}" for key, value in figures.items() if name == "plain")
        print(line, *rest, sep="; ", flush=True)


def pybullet(source, path):
    from in_pybullet import Robot

    figures = scored(source, Robot(path, Condition()), Condition(), 20)
    print(f"{figures['falls']} falls; {describe(figures['velocities'])}")


def goals(source, *names):
    import navigation

    for name in names or navigation.SCORED:
        navigation.run(
            option_zoo.load(source), name, FIRST_SEED, int(os.environ.get("EPISODES", 100))
        )


if __name__ == "__main__":
    commands = {each.__name__: each for each in (gaits, pybullet, goals)}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
