"""Your own adaptation method: reward-weighted imitation of the policy's better decisions."""

import numpy as np
import torch

import option_zoo


class RewardWeighted:
    episodes_per_update = 2

    def __init__(self, horizon: int = 20, temperature: float = 0.5) -> None:
        self.horizon, self.temperature = horizon, temperature

    def update(self, policy: option_zoo.Policy, episodes: option_zoo.Episodes) -> dict:
        # Judge each decision by the rewards that follow it, against those that came before.
        window = np.r_[np.ones(self.horizon), -np.ones(self.horizon)]
        parts = np.split(episodes.rewards, episodes.lengths.cumsum()[:-1])
        gains = [np.convolve(part, window)[self.horizon - 1 :][: len(part)] for part in parts]
        gain = torch.tensor(np.concatenate(gains)[episodes.decided], dtype=torch.float32)
        share = (gain / (self.temperature * gain.std() + 1e-8)).clamp(-3, 3).softmax(0)

        observations = episodes.observations[episodes.decided]
        chosen = torch.tensor(episodes.options[episodes.decided])
        weights = {k: v.requires_grad_() for k, v in policy.high_level_weights().items()}
        optimiser = torch.optim.SGD(weights.values(), lr=5.0)
        for _ in range(30):
            logits = policy.option_logits(observations, weights)
            optimiser.zero_grad()
            (share @ torch.nn.functional.cross_entropy(logits, chosen, reduction="none")).backward()
            optimiser.step()
        return weights


if __name__ == "__main__":
    env = option_zoo.make_env("option_zoo/AntMaze-v0", task=2)
    options = option_zoo.load("antmaze-famp-3opt@v1")  # The version that these settings suit.
    policy = options.adapt(env, episodes=30, method=RewardWeighted())
    print(f"Return: {policy.history[0]['mean_return']:.0f} at first, ", end="")
    print(f"{policy.evaluate(env).mean_return:.0f} now")
    policy.save("own-method")
    policy.export_onnx("own-method.onnx")
