"""A new method, with an MLP and stored state of its own: random search that keeps its best."""

import numpy as np

from option_zoo.methods import Update
from option_zoo.runtime.networks import Mlp


class Search:
    episodes_per_update = 2

    def __init__(self, inputs, activation):
        self.network = Mlp(inputs=inputs, hidden=(3,), activation=activation)

    def update(self, policy, episodes):
        layout, state = policy.config.architecture, policy.method_state()
        score = episodes.returns().mean()
        if not state:
            shapes = self.network.stored(self.network.input_size(layout), layout.count, 1)
            state = {name: np.zeros(each.shape) for name, each in shapes.items()}
            state |= {"score": score, "tries": 0}
        elif score > state["score"]:
            state |= policy.high_level_weights() | {"score": score}
        state["tries"] += 1
        rng = np.random.default_rng(int(state["tries"]))
        weights = {
            name: np.float32(np.asarray(best) + rng.standard_normal(best.shape))
            for name, best in state.items()
            if name not in ("score", "tries")
        }
        return Update(weights, state, network=self.network)
