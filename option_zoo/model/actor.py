"""The call-and-return step in NumPy: the twin of `step.step` that rollouts use.

On one row, torch spends longer dispatching than MuJoCo spends simulating.
"""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from option_zoo.arrays import Array
from option_zoo.model.config import FixedLength, Table
from option_zoo.model.features import Feature
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.networks import Network, Weights
from option_zoo.model.spaces import BoxAction
from option_zoo.model.step import TIE_BREAK

Steer = Callable[[Array, Array], Array]


def always(option: int) -> Steer:
    """Steering that chooses one option whatever the high-level policy says."""
    return lambda obs, logits: np.where(np.arange(logits.shape[1]) == option, logits, -np.inf)


def _copy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()


class _Stack:
    """A snapshot of a `Network`, which runs each row through one of its copies."""

    def __init__(self, network: Network, weights: Weights | None = None) -> None:
        self.inputs, self.clip = network.inputs, network.layout.clip
        self.table = isinstance(network.config, Table)
        self.tanh = network.layout.activation == "tanh"
        self.normaliser = None
        if network.layout.normalize:
            self.normaliser = _copy(network.mean)[None], _copy(network.std)[None]
        self.layers = [
            (_copy(w), None if b is None else _copy(b)[:, None]) for w, b in network.layers(weights)
        ]
        self.copies = [
            [(w[c], None if b is None else b[c]) for w, b in self.layers]
            for c in range(len(self.layers[0][0]))
        ]

    def __call__(self, obs: Array, copy: Array) -> Array:
        parts = [_feature(each, obs) for each in self.inputs]
        x = parts[0] if len(parts) == 1 else np.concatenate(parts, 1)
        if self.table:
            return self.layers[0][0][copy, x.argmax(1)]
        if self.normaliser is not None:
            x -= self.normaliser[0]
            x /= self.normaliser[1]
        if self.clip is not None:
            x = np.minimum(np.maximum(x, -self.clip), self.clip)
        if len(x) == 1:
            return self._perceptron(x, self.copies[copy[0]])
        outputs = np.empty((len(x), self.layers[-1][0].shape[-1]), np.float32)
        for each in np.unique(copy):
            rows = copy == each
            outputs[rows] = self._perceptron(x[rows], self.copies[each])
        return outputs

    def _perceptron(self, x: Array, layers: list[tuple[Array, Array | None]]) -> Array:
        for i, (weight, bias) in enumerate(layers):
            if i:
                x = np.tanh(x) if self.tanh else np.maximum(x, 0)
            x = x.dot(weight)
            if bias is not None:
                x += bias
        return x


def _feature(feature: Feature, obs: Array) -> Array:
    x = obs.take(feature.columns, 1)
    if feature.minus is not None:
        return x - obs.take(feature.minus, 1)
    if feature.rbf is not None:
        middle, slope, level = feature.rbf
        bumps = _unnormalised_softmax((x - middle).dot(slope) + level)
        return bumps / bumps.sum(1, keepdims=True)
    return x


def _unnormalised_softmax(logits: Array) -> Array:
    return np.exp(logits - logits.max(1, keepdims=True))


class Actor:
    """Acts for a batch of episodes, with the model's weights as they are now.

    `high_level` may hold one high-level policy for each task. `steer` may change their logits.
    """

    def __init__(
        self,
        model: OptionsModel,
        rng: np.random.Generator | None,
        high_level: Weights | None = None,
        steer: Steer | None = None,
    ) -> None:
        self.observation, self.option_count = model.architecture.observation, model.count
        self._rng, self._steer, self._graph = rng, steer, model.graph
        self._blend = model.architecture.blend and rng is None
        self._memory_size = model.architecture.state_size - 1
        self._sub_policy = _Stack(model.sub_policy)
        self._high_level = _Stack(model.high_level, high_level)
        ending = model.termination
        self._termination = ending.steps if isinstance(ending, FixedLength) else _Stack(ending)
        self.action = space = model.architecture.action
        if isinstance(space, BoxAction):
            self._low, self._high = (limit[None] for limit in space.limits())
            self._centre, self._scale = (each[None] for each in space.centre_and_scale())
            self._unit = bool((self._low == -1).all() and (self._high == 1).all())
            self._bounded = space.bounded()
            self._std = self._scale * _copy(model.log_std.exp())

    def memory(self, rows: int) -> Array:
        """For new episodes: the state of `step.step`, less the active option."""
        return np.zeros((rows, self._memory_size), np.float32)

    def start(self, obs: Array, task: Array, memory: Array) -> Array:
        """The options chosen in these states. Changes `memory` in place."""
        if self._graph is None:
            logits = self._high_level(obs, task)
        else:
            logits = self._high_level(self._graph.redirect(obs), task)
            logits += self._graph.escape(obs, memory[:, 1:])
        logits = logits if self._steer is None else self._steer(obs, logits)
        if not self._blend:
            return self._pick(logits)
        odds, owed = _unnormalised_softmax(logits), memory[:, 1:]
        owed += odds / odds.sum(1, keepdims=True)
        chosen = self._pick(owed - TIE_BREAK * np.arange(self.option_count))
        owed[np.arange(len(owed)), chosen] -= 1
        return chosen

    def ends(self, obs: Array, option: Array, memory: Array) -> Array:
        """The rows in which the option ends after a step. Changes `memory` in place."""
        progress = memory[:, 0]
        if isinstance(self._termination, int):
            progress += 1
            ends = progress >= self._termination
            progress[ends] = 0
        elif self._rng is None:
            progress += 0.5 + 0.5 * np.tanh(0.5 * self._termination(obs, option)[:, 0])
            ends = progress >= 0.5
            progress -= ends
        else:
            ends = self._rng.logistic(size=len(obs)) < self._termination(obs, option)[:, 0]
        return ends

    def carry_on(self, obs: Array, task: Array, option: Array, memory: Array) -> Array:
        """`ends`, with the options that ended replaced in `option`."""
        ends = self.ends(obs, option, memory)
        if np.count_nonzero(ends):
            theirs = memory[ends]
            option[ends] = self.start(obs[ends], task[ends], theirs)
            memory[ends] = theirs
        return ends

    def act(self, obs: Array, option: Array) -> Array:
        """Each option's action, not yet clipped."""
        outputs = self._sub_policy(obs, option)
        if not isinstance(self.action, BoxAction):
            return self._pick(outputs) + self.action.first
        action = np.tanh(outputs)
        if not self._unit:
            action = self._centre + self._scale * np.where(self._bounded, action, outputs)
        if self._rng is not None:
            noise = self._rng.standard_normal(action.shape, np.float32)
            action += self._std.take(option, 0) * noise
        return action

    def for_env(self, actions: Array) -> Array:
        """Actions within the limits and in the shape of the action space."""
        if not isinstance(self.action, BoxAction):
            return actions
        clipped = np.minimum(np.maximum(actions, self._low), self._high)
        return clipped.reshape(-1, *self.action.shape)

    def _pick(self, logits: Array) -> Array:
        if self._rng is None:
            return logits.argmax(1)
        # With the few categories first, each reduction below is a handful of long, fast loops.
        logits = np.ascontiguousarray(logits.T)
        cumulative = np.exp(logits - logits.max(0)).cumsum(0)
        return (cumulative[:-1] <= self._rng.random(logits.shape[1]) * cumulative[-1]).sum(0)
