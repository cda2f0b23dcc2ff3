"""antmaze-v5-famp-4opt beyond its card. Give export, terminations, defaults or --smoke."""

import sys
import tempfile

import option_zoo
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.terminations import FixedLength

SMOKE = sys.argv[1:] == ["--smoke"]
OPTIONS = option_zoo.load("antmaze-v5-famp-4opt")
SEEDS = (0,) if SMOKE else (100, 101, 102)
EPISODES = 1 if SMOKE else 100
MEDIUM = "AntMaze_Medium-v5"
# Ending at the first success changes no score, and saves most of the steps.
SCORING = option_zoo.make_env(MEDIUM, continuing_task=False)


def adapted(options: option_zoo.Options, seed: int) -> option_zoo.Policy:
    steps = 300 if SMOKE else 10_000
    return options.adapt(option_zoo.make_env(MEDIUM), steps=steps, seed=seed, progress=False)


def export() -> None:
    """To set beside the card's figures for Medium after 10,000 steps."""
    for seed in SEEDS:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            adapted(OPTIONS, seed).export_onnx(file.name)
            result = option_zoo.evaluate_onnx(file.name, SCORING, episodes=EPISODES, seed=1000)
        print(f"seed {seed}: the file alone succeeds in {result.success_rate:.0%}", flush=True)


def terminations() -> None:
    """The same sub-policies, ending every 2 steps: about as often as the learned ones do."""
    layout = OPTIONS.config.architecture.replace(termination=FixedLength(steps=2))
    hierarchy = Hierarchy.new(layout, OPTIONS.hierarchy.tensors)
    for seed in SEEDS:
        policy = adapted(
            option_zoo.Options(OPTIONS.config.replace(architecture=layout), hierarchy), seed
        )
        result = policy.evaluate(SCORING, episodes=EPISODES, seed=1000, deterministic=True)
        print(f"seed {seed}: {result.success_rate:.0%} with options of fixed length", flush=True)


def defaults() -> None:
    """With no argument changed, so that an episode goes on after its first success."""
    ring = ["######", "#....#", "#.#..#", "#...##", "######"]  # Like no maze that was tuned on.
    mazes = {"UMaze": 5000, "Medium": 10_000, "Large": 20_000, "ring": 5000}
    for name, steps in mazes.items():
        env = (
            option_zoo.make_env(f"AntMaze_{name}-v5")
            if name != "ring"
            else option_zoo.make_env(
                "AntMaze_Large-v5", maze_map=[[int(c == "#") for c in row] for row in ring]
            )
        )
        for seed in SEEDS:
            policy = OPTIONS.adapt(env, steps=300 if SMOKE else steps, seed=seed, progress=False)
            result = policy.evaluate(env, episodes=min(EPISODES, 30), seed=1000, deterministic=True)
            print(
                f"{name}, seed {seed}: {result.success_rate:.0%}, return {result.mean_return:.0f}",
                flush=True,
            )


if __name__ == "__main__":
    commands = {each.__name__: each for each in (export, terminations, defaults)}
    names = list(commands) if SMOKE else sys.argv[1:]
    if not names or set(names) - set(commands):
        sys.exit(__doc__)
    for name in names:
        commands[name]()
