"""Choosing with a network, which learns by fitted value iteration on imagined episodes."""

from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.model.movement import Draws
from option_zoo.methods.model.networks import CLIP, Network
from option_zoo.methods.model.scenes import Scenes, joined
from option_zoo.methods.model.solver import Solver
from option_zoo.methods.model.world import World
from option_zoo.methods.update import Update
from option_zoo.planning.values import among_planned
from option_zoo.runtime.choosers import Plain
from option_zoo.runtime.networks import MUTED, Mlp
from option_zoo.runtime.ops import NUMPY

WIDTH, RATE, COOLING = 64, 3e-3, 8000  # The rate has halved after so many gradient steps.
EPISODES, LENGTH = 256, 12  # Imagined side by side, for so many decisions in each round.
PASSES, BATCH = 3, 128
TRACE = 0.85  # Each later decision counts so much less in a target: Q(λ) of Watkins (1989).
RESTART, RANDOM = 0.05, 0.1  # The chances, at each decision, of a new start and a random option.
SHAKE = 2.0  # Strides.
ADVANTAGE_WEIGHT, HUBER = 0.25, 6.0  # Beside the value's error. Larger errors pull no harder.
SHARPNESS = 100.0  # Logits, for a typical advantage.
AVERAGED = 6  # The policy's weights are a mean over about so many passes.


class _Decision(NamedTuple):
    """Of N episodes: inputs [F, N] and [F, K × N], and each option's reward and discount, [K, N].

    An episode went on by the option `taken`, or else that is −1.
    """

    before: Array
    after: Array
    rewards: Array
    onward: Array
    taken: Array


class Practice(Solver):
    """The network gives a state's value and each option's advantage. Only those are deployed."""

    def __init__(self, world: World, discount: float, rng: np.random.Generator) -> None:
        self._scene, self._discount, self._rng = world.entries.scene, discount, rng
        self._skills = world.skills
        self._expand = self._scene.replace(centre=(0, 0)).expander(NUMPY)
        self._count, self._scenes = len(world.skills.moves), self._starts(world, EPISODES)
        self._network = Network(self._features(self._scenes), 1 + self._count, WIDTH, 0.01, rng)
        self._average = [layer.copy() for layer in self._network.core.layers]
        self._passes = 0
        self._bounds = 0.0, 0.0  # Of any value. Without them, errors can feed on themselves.
        self._level, self._spread, self._gap = 0.0, 1e-6, 0.0

    def _features(self, scenes: Scenes) -> Array:
        return self._expand(scenes.view(self._scene)).T

    def _starts(self, world: World, count: int) -> Scenes:
        """Real scenes. In half, the robot and whatever varies are put a little elsewhere."""
        rng, real = self._rng, world.steps.before
        scenes, shaken = real[rng.integers(len(real), size=count)], rng.random((count, 1)) < 0.5
        normal = rng.standard_normal((2, count, 1 + real.points.shape[1]), np.float32)
        shifts = (normal[0] + 1j * normal[1]) * shaken * np.float32(SHAKE * world.skills.stride)
        shifts[:, [1 + point for point in world.entries.fixed]] = 0
        turns = rng.standard_normal(count, np.float32) * shaken[:, 0] * bool(self._scene.heading)
        return scenes.with_(
            position=scenes.position + shifts[:, 0],
            points=scenes.points + shifts[:, 1:],
            heading=scenes.heading + turns,
        )

    def practise(self, world: World, decisions: int) -> None:
        placed = not world.relative or len(world.movement.bumps.places) > 0
        sample = self._features(self._starts(world, 2000))
        self._network.scale[self._scene.of_place()] *= placed
        sample[self._scene.of_place()] *= placed
        self._network.standardise(sample)
        self._bounds = 0.0, 0.0
        for _ in range(max(round(decisions / (self._count * EPISODES * LENGTH)), 1)):
            imagined = [self._decide(world) for _ in range(LENGTH)]
            for _ in range(PASSES):
                self._improve(imagined)

    def _decide(self, world: World) -> _Decision:
        """Try every option in each imagined episode, and go on with one."""
        rng, count, rows = self._rng, self._count, np.arange(EPISODES)
        options, repeated = np.repeat(range(count), EPISODES), np.tile(rows, count)
        normal, uniform = rng.standard_normal((7, EPISODES), "f"), rng.random((3, EPISODES), "f")
        draws = Draws(*(each[:, repeated] for each in (normal[:3], normal[3:], uniform)))
        after, pay, ending, last_pay = world.imagine(self._scenes[repeated], options, draws)
        before, later = (self._network.prepared(self._features(x)) for x in (self._scenes, after))
        rewards, onward = pay + ending * last_pay, self._discount * (1 - ending)
        least, most = np.array([rewards.min(), rewards.max()]) / (1 - self._discount)
        self._bounds = min(self._bounds[0], float(least)), max(self._bounds[1], float(most))
        taken = self._network.outputs(before)[1:].argmax(0)
        taken = np.where(rng.random(EPISODES) < RANDOM, rng.integers(count, size=EPISODES), taken)
        reached = taken * EPISODES + rows
        over = rng.random(EPISODES) < RESTART + ending[reached]
        reached[over], taken[over] = len(after) + np.arange(over.sum()), -1
        self._scenes = joined(after, self._starts(world, over.sum()))[reached]
        return _Decision(
            before, later, rewards.reshape(count, -1), onward.reshape(count, -1), taken
        )

    def _targets(self, imagined: list[_Decision]) -> tuple[Array, Array]:
        """The value of each state under the network's choices, and each option's advantage."""
        network, rows = self._network, np.arange(EPISODES)
        values: list[Array] = []
        advantages = []
        for before, after, rewards, onward, taken in reversed(imagined):
            favoured = network.outputs(before)[1:].argmax(0)
            later = self._level + self._spread * network.outputs(after)[0].reshape(rewards.shape)
            later = later.clip(*self._bounds)
            worth = rewards + onward * later
            own = worth[favoured, rows]
            if values:
                surprise = (values[-1] - later[favoured, rows]) * (taken == favoured)
                own = own + TRACE * onward[favoured, rows] * surprise
            values.append(own)
            advantages.append(worth - worth.mean(0))
        return np.hstack(values[::-1]), np.hstack(advantages[::-1])

    def _improve(self, imagined: list[_Decision]) -> None:
        """One pass of gradient steps."""
        values, advantages = self._targets(imagined)
        self._rescale(values, float(abs(advantages).mean()) + 1e-12)
        targets = np.vstack([(values - self._level) / self._spread, advantages / self._gap])
        weights = np.array([1] + [ADVANTAGE_WEIGHT / self._count] * self._count, "f")[:, None]
        inputs = np.hstack([each.before for each in imagined])
        batches = self._rng.permutation(len(values)).reshape(-1, BATCH)
        rate = RATE / (1 + self._passes * len(batches) / COOLING)
        for batch in batches:

            def slope(outputs: Array, wanted: Array = targets[:, batch]) -> Array:
                return (outputs - wanted).clip(-HUBER, HUBER) * weights

            self._network.descend(inputs[:, batch], slope, rate)
        self._passes += 1
        share = max(1 / AVERAGED, 3 / (2 + self._passes))
        for mean, layer in zip(self._average, self._network.core.layers, strict=True):
            mean += share * (layer - mean)

    def _rescale(self, values: Array, gap: float) -> None:
        """Keep the targets near unit size and the values as they are (van Hasselt et al., 2016)."""
        share, last = 0.3 if self._gap else 1.0, self._network.core.layers[-1][0, 0]
        level = self._level + share * (float(values.mean()) - self._level)
        spread = self._spread + share * (float(values.std()) + gap - self._spread)
        last *= self._spread / spread
        last[-1] += (self._level - level) / spread
        self._level, self._spread = level, spread
        self._gap += share * (gap - self._gap)

    def policy(self) -> Update:
        *hidden, last = (layer[0] for layer in self._average)
        scale = self._network.scale[:, 0]
        tensors: dict[str, Array] = {
            "mean": self._network.mean[:, 0],
            "std": 1 / np.maximum(scale, 1 / MUTED),
        }
        for i, layer in enumerate([*hidden, last[1:] * np.float32(SHARPNESS)]):
            tensors |= {f"weight_{i}": layer.T[None, :-1], f"bias_{i}": layer.T[-1:]}
        tensors["bias_2"] = among_planned(tensors["bias_2"], self._skills)
        network = Mlp(
            inputs=(self._scene,),
            hidden=(WIDTH, WIDTH),
            activation="layer_norm_relu",
            normalize=True,
            clip=CLIP,
        )
        return Update(tensors, network=network, chooser=Plain())
