"""Whether `adapt` and `update` ever hand back a policy that is worse than their start.

Every checkpoint is adapted by every method that fits it, on two small budgets and two seeds. So is
a policy that has already learned its task, and each start is also updated from its own episodes.
A result is worse if it loses more than the standard deviation of the start's returns. A few
episodes often show such a loss by chance, so one that they show is measured again on more.
"""

import argparse
import warnings
from functools import cache
from itertools import product

import numpy as np

import option_zoo
from option_zoo.base.errors import Misfit
from option_zoo.methods import METHODS

ANT, TAXI = ("option_zoo/AntMaze-v0", {"task": 3}), ("option_zoo/Taxi-v0", {"task": 5})
# The task of each checkpoint, and the budget in which it learns it, if it has to.
TASKS = {
    "taxi-famp-4opt@v1": (*TAXI, {"episodes": 300}),
    "taxi-famp-4opt@v2": (*TAXI, {"episodes": 10}),
    "antmaze-famp-3opt@v1": (*ANT, None),
    "antmaze-famp-3opt@v2": (*ANT, None),
    "antmaze-famp-3opt@v3": (*ANT, {"episodes": 8}),
    "antmaze-famp-3opt@v4": (*ANT, {"episodes": 8}),
    "antmaze-v5-famp-4opt": ("AntMaze_UMaze-v5", {"continuing_task": False}, {"steps": 5000}),
    "go2-famp-11opt": ("option_zoo/Go2-v0", {}, None),
    "go2-famp-7opt": ("option_zoo/Go2-v0", {}, None),
    "fetchreach-mocher-2opt": ("FetchReach-v4", {}, None),
    "fetchpush-mocher-3opt": ("FetchPush-v4", {}, None),
    "fetchpickandplace-mocher-3opt": ("FetchPickAndPlace-v4", {}, None),
    "fetchblocks-mocher-6opt": ("option_zoo/FetchBlocks-v0", {}, None),
}
BUDGETS, LOGGED = (800, 2500), 4
EPISODES, MORE_EPISODES = 6, 24


def acts_alike(first, second) -> bool:
    a, b = (
        {k: v for k, v in each.hierarchy.tensors.items() if not k.startswith("experience.")}
        for each in (first, second)
    )
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def results(start, env, method: str, seeds: list[int], budgets):
    """Each new policy, with the budget and seed that made it."""
    for steps, seed in product(budgets, seeds):
        yield steps, seed, start.adapt(env, steps=steps, seed=seed, method=method, progress=False)
    for seed in seeds:
        logged = start.evaluate(env, episodes=LOGGED, seed=100_000 + LOGGED * seed).episodes
        yield "log", seed, start.update(logged, method=method)


def sweep(label: str, start, env, arguments) -> list[bool]:
    def returns(policy, count: int, seed: int = 20_000):
        return policy.evaluate(env, episodes=count, seed=seed, deterministic=True).returns

    def loses(old, new) -> bool:
        return bool(old.mean() - new.mean() > old.std(ddof=1) + 1e-9)

    episodes, budgets = (2, (50,)) if arguments.smoke else (EPISODES, BUDGETS)
    before, worse = returns(start, episodes), []
    more_before = cache(lambda: returns(start, MORE_EPISODES, 21_000))
    print(f"{label}: {before.mean():.4g} ± {before.std(ddof=1):.3g}", flush=True)
    for method in arguments.methods:
        cells = []
        try:
            for budget, seed, new in results(start, env, method, arguments.seeds, budgets):
                same = acts_alike(start, new)
                after = before if same else returns(new, episodes)
                cell, lost = f"{budget}/{seed} {'kept' if same else f'{after.mean():.4g}'}", False
                if loses(before, after):
                    old, again = more_before(), returns(new, MORE_EPISODES, 21_000)
                    lost = loses(old, again)
                    cell += (
                        f" (then {again.mean():.4g} for {old.mean():.4g} ± {old.std(ddof=1):.3g})"
                    )
                worse.append(lost)
                cells.append(cell + " WORSE" * lost)
        except Misfit:
            pass
        if cells:
            print(f"  {method:17} {', '.join(cells)}", flush=True)
    return worse


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="*", default=list(TASKS))
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101])
    parser.add_argument("--smoke", action="store_true", help="A few seconds, to see that it runs.")
    arguments, worse = parser.parse_args(), []
    warnings.simplefilter("ignore", option_zoo.OptionZooWarning)
    for name in ["taxi-famp-4opt@v2"] if arguments.smoke else arguments.checkpoints:
        id, settings, budget = TASKS[name]
        env = option_zoo.make_env(id, **settings)
        start = option_zoo.load(name).adapt(env, episodes=0, progress=False)
        worse += sweep(name, start, env, arguments)
        if budget:
            learned = start.adapt(env, **budget, progress=False)
            worse += sweep(f"{name}, adapted", learned, env, arguments)
    print(f"{sum(worse)} of {len(worse)} results are worse than their start.")


if __name__ == "__main__":
    main()
