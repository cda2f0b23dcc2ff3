"""The Go2 beyond its card. Each command takes a checkpoint first.

gaits SOURCE GO2_XML [CONDITION…]   On Unitree's MuJoCo model.
skills SOURCE GO2_XML [TRIAL…]      Commands, getting up and terrain, on that model.
pybullet SOURCE GO2_URDF            Needs `pip install pybullet`.
goals SOURCE [TASK…]                Adapts with seeds 100 to 102.
--smoke [GO2_XML [GO2_URDF]]        Those that it has the files for, on tiny budgets.

FIRST_SEED and EPISODES in the environment replace the protocol's, for choosing among runs.
"""

import os
import sys

import numpy as np
import protocol
from protocol import AIMS, CONDITIONS, Condition

import option_zoo

SMOKE = sys.argv[1:2] == ["--smoke"]
FIRST_SEED = int(os.environ.get("FIRST_SEED", protocol.FIRST_SEED))


def episode_count(usual):
    return 1 if SMOKE else int(os.environ.get("EPISODES", usual))


def scored(source, robot, condition, episodes):
    seeds = range(FIRST_SEED, FIRST_SEED + episode_count(episodes))
    return protocol.score_checkpoint(source, robot, condition, seeds)


def describe(velocities):
    along = (velocities * np.sign(AIMS)).sum(1)[1:].round(2)
    errors = np.hypot(*(velocities - AIMS).T[:2]).max(), abs(velocities - AIMS)[:, 2].max()
    return "speeds {}, off by {:.3f} m/s and {:.3f} rad/s at most".format(along, *errors)


def gaits(source, path, *names):
    from in_mujoco import Robot

    for name in names or CONDITIONS:
        condition = CONDITIONS[name]
        figures = scored(source, Robot(path, condition), condition, protocol.EPISODES)
        line = f"{name}: {figures.pop('falls')} falls; {describe(figures.pop('velocities'))}"
        rest = (f"{key} {value:.4f}" for key, value in figures.items() if name == "plain")
        print(line, *rest, sep="; ", flush=True)


def skills(source, path, *names):
    import owners_skills

    seeds = range(FIRST_SEED, FIRST_SEED + episode_count(protocol.EPISODES))
    for name in names or owners_skills.TRIALS:
        print(f"{name}: {owners_skills.scored(name, source, path, seeds)}", flush=True)


def pybullet(source, path):
    from in_pybullet import Robot

    figures = scored(source, Robot(path, Condition()), Condition(), 20)
    print(f"{figures['falls']} falls; {describe(figures['velocities'])}")


def goals(source, *names):
    import navigation

    for name in names or navigation.SCORED:
        steps = 200 if SMOKE else navigation.STEPS[name]
        navigation.run(option_zoo.load(source), name, steps, FIRST_SEED, episode_count(100))


def smoke(xml=None, urdf=None):
    source = "go2-famp-11opt"
    os.environ["ADAPT_SEEDS"] = "0"
    goals(source, "open", "follow")
    if xml:
        gaits(source, xml, "plain", "together")
        skills(source, xml)
    if not urdf:
        print("gaits and pybullet need Unitree's go2.xml and the Go2's URDF.", file=sys.stderr)
        sys.exit(77)
    pybullet(source, urdf)


if __name__ == "__main__":
    commands = {each.__name__: each for each in (gaits, skills, pybullet, goals)}
    if SMOKE:
        smoke(*sys.argv[2:])
    elif len(sys.argv) > 2 and sys.argv[1] in commands:
        commands[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(__doc__)
