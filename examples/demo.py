"""Adapt the Go2 and the ant to mazes that they were never trained on, and draw the results."""

import shlex
import sys

import option_zoo
from option_zoo.pictures.behaviour import Behaviour
from option_zoo.pictures.figures import save

maze = [[int(c == "#") for c in row] for row in ("#####", "#...#", "###.#", "#...#", "#####")]
env = option_zoo.make_env("option_zoo/Go2-v0", maze_map=maze)
policy = option_zoo.load("go2-famp-11opt").adapt(env, steps=30_000)
reached = policy.evaluate(env, episodes=10, deterministic=True).success_rate
print(f"The Go2 reaches {reached:.0%} of its goals after ten minutes of robot time.", flush=True)
policy.save("demo/go2")
save(Behaviour(policy, env).paths(), "demo/go2.png")

env = option_zoo.make_env("option_zoo/AntMaze-v0", task=12)
options = option_zoo.load("antmaze-famp-3opt")
before = options.adapt(env, episodes=0).evaluate(env, episodes=5)
print(f"The ant's return before adapting: {before.mean_return:.0f}", flush=True)

policy = options.adapt(env)
after = policy.evaluate(env, episodes=5)
print(f"Its return after {policy.history[-1]['episodes']} episodes: {after.mean_return:.0f}")
policy.save("demo/policy")
save(Behaviour(policy, env).paths(), "demo/paths.png")
print("Saved both policies in demo/, and their paths by option in demo/go2.png and demo/paths.png")

python = shlex.quote(sys.executable)
print(
    f"To watch and steer the Go2 in your browser, run:\n\n    {python} -m option_zoo view demo/go2"
)
