"""Each option, from where the others leave off, to its learned termination.

Options follow one another at random in the task "place", until each has had a turn or a block has
left the table. What counts as done is written out here, apart from the recipe's goals.
"""

import os
from collections import defaultdict

import numpy as np

import option_zoo

BLOCKS = "option_zoo/FetchBlocks-v0"
FIRST_SEED, EPISODES = (int(os.environ.get(*x)) for x in (("FIRST_SEED", 1000), ("EPISODES", 1000)))


def done(option, before, after):
    skill, own = option % 3, option // 3
    (start, end), gripper = (x["achieved_goal"].reshape(3, 3) for x in (before, after)), 2
    goal, gap = after["desired_goal"].reshape(3, 3)[own], np.linalg.norm(end[own] - end[gripper])
    if skill == 0:
        return gap < 0.03 and end[own, 2] > goal[2] + 0.07
    if skill == 1:
        return np.linalg.norm(end[own] - goal) < 0.02
    opened, moved = after["observation"][6:8].sum() > 0.08, np.linalg.norm((end - start)[own, :2])
    return opened and gap > 0.08 and moved < 0.02


def skills(source, episodes=EPISODES):
    options, tries = option_zoo.load(source), defaultdict(list)
    names = options.config.architecture.option_names
    env = options.as_env(option_zoo.make_env(BLOCKS, max_episode_steps=1000), deterministic=True)
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        obs, previous = env.reset(seed=seed)[0], None
        for option in np.random.default_rng(seed).permutation(len(names)):
            before, obs = obs, env.step(option)[0]
            # The arm may still hold the other block, and then has to drop it.
            busy = previous is not None and previous // 3 != option // 3 and previous % 3 < 2
            tries[option, busy].append(done(option, before, obs))
            previous = option
            if obs["achieved_goal"][[2, 5]].min() < 0.4:
                break
    for option, name in enumerate(names):
        free, busy = tries[option, False], tries[option, True]
        print(
            f"{name}: {np.mean(free + busy):.1%} of {len(free + busy)}; {np.mean(busy):.1%} of the "
            f"{len(busy)} that began with the other block in hand, else {np.mean(free):.1%}"
        )
