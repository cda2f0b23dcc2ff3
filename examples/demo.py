"""Adapt the ant's options to a maze that they were never trained on, and draw the result."""

import option_zoo
from option_zoo.pictures.behaviour import Behaviour
from option_zoo.pictures.figures import save

env = option_zoo.make_env("option_zoo/AntMaze-v0", task=12)
options = option_zoo.load("antmaze-famp-3opt")

before = options.adapt(env, episodes=0).evaluate(env, episodes=5)
print(f"Return before adapting: {before.mean_return:.0f}", flush=True)

policy = options.adapt(env)
after = policy.evaluate(env, episodes=5)
print(f"Return after {policy.history[-1]['episodes']} episodes: {after.mean_return:.0f}")

policy.save("demo/policy")
save(Behaviour(policy, env).paths(), "demo/paths.png")
print("Saved demo/policy, and the ant's paths by option in demo/paths.png")
