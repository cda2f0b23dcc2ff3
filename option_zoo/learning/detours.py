"""Learning to go round obstacles, by PPO on imagined trips.

Each decision costs what the plan for an open floor loses by it, so the task is the plan's own.
"""

import numpy as np
import torch
from torch import Tensor

from option_zoo.base import Array
from option_zoo.base.progress import progress_bar
from option_zoo.learning.critic import Critic
from option_zoo.learning.maths.returns import generalised_advantages
from option_zoo.learning.minibatches import clipped_surrogate, descend, shuffles
from option_zoo.planning.trips import Moment, Trips
from option_zoo.runtime.detour import Detour
from option_zoo.runtime.interpolation import Lattice
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.surroundings import Surroundings

HIDDEN = 64, 64
TRIPS, LENGTH, UPDATES = 1024, 16, 180  # Side by side, for so many decisions in each update.
EPOCHS, MINIBATCHES, RATE, CLIP, ENTROPY = 2, 8, 4e-3, 0.2, 0.015
DISCOUNT, LAMBDA = 0.975, 0.88
# Costs are in units of a typical loss by the worst option.
COLLISION, CLOSENESS, WORST = 50.0, 1.5, 1.5
MARGIN, SHYNESS = 0.012, 0.03  # In reaches: the gap that counts as a collision; a fading cost's.
VALUE, PRIOR, SHARPNESS = 10.0, 3.0, 4.0  # A typical value; the first logits' scale; the last's.


def with_detours(
    plan: Lattice, table: Array, sensor: Surroundings, skills: SkillModel, seed: int, progress: bool
) -> tuple[Detour, dict[str, Array]]:
    """A network round the `plan` for an open floor, whose tensor is `table`, and its tensors."""
    network, rng = Detour.around(plan, sensor, HIDDEN), np.random.default_rng(seed)
    practice = _Practice(Trips(network, table, skills, TRIPS, rng), skills, rng)
    with progress_bar("practising", UPDATES, "update", progress) as bar:
        for update in range(UPDATES):
            practice.improve(1 - update / UPDATES)
            bar.advance(1, None)
    return network, {"weight_0": table} | practice.tensors()


class _Practice:
    def __init__(self, trips: Trips, skills: SkillModel, rng: np.random.Generator) -> None:
        self._trips, self._rng, self._now = trips, rng, trips.moment()
        self._unit = float(np.median(-self._now.planned[:, skills.planned].min(1)))
        inputs, count = self._now.inputs.shape[1], len(skills.moves)
        seeds = rng.integers(2**31, size=2).tolist()
        self._actor = Critic((inputs, *HIDDEN, count), "relu").initialise((2, 1.4, 0.05), seeds[0])
        self._critic = Critic((inputs, *HIDDEN, 1), "relu").initialise((2, 1.4, 0.3), seeds[1])
        groups = [{"params": list(each.parameters())} for each in (self._actor, self._critic)]
        self._optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)

    def _logits(self, inputs: Tensor, planned: Tensor) -> Tensor:
        return self._actor(inputs) + planned * (PRIOR / self._unit)

    def _decide(self, now: Moment) -> tuple[Array, ...]:
        inputs, planned = map(torch.from_numpy, now[:2])
        logits = np.where(now.clear[:, None], now.planned, self._logits(inputs, planned).numpy())
        options = (logits + self._rng.gumbel(size=logits.shape)).argmax(1)
        gap, arrived, cut = self._trips.advance(options, MARGIN)
        lost = np.minimum(-now.planned[np.arange(TRIPS), options] / self._unit, WORST)
        hit = gap <= MARGIN
        costs = lost + COLLISION * hit + CLOSENESS * np.exp(-gap.clip(0) / SHYNESS)
        return *now, options, -costs.astype(np.float32), hit | arrived, cut

    def improve(self, left: float) -> None:
        """`left` is the share of the practice that is still to come."""
        with torch.no_grad():
            rows = []
            for _ in range(LENGTH):
                rows.append(self._decide(self._now))
                self._now = self._trips.moment()
            columns = (np.concatenate(np.stack(each, 1)) for each in zip(*rows, strict=True))
            inputs, planned, clear, options, rewards, ended, cut = map(torch.from_numpy, columns)
            values = VALUE * self._critic(inputs)[:, 0]
            later, last = values.roll(-1), torch.arange(len(values)) % LENGTH == LENGTH - 1
            later[last] = VALUE * self._critic(torch.from_numpy(self._now.inputs))[:, 0]
            advantages = generalised_advantages(
                rewards,
                values,
                values.where(cut, later),
                ended,
                ended | cut | last,
                DISCOUNT,
                LAMBDA,
            )[:, None]
            targets, chosen = (advantages + values[:, None]) / VALUE, options[:, None]
            advantages = (advantages - advantages.mean()) / advantages.std() * ~clear[:, None]
            old = self._logits(inputs, planned).log_softmax(1).gather(1, chosen)

        def loss(at: Tensor) -> Tensor:
            log_p = self._logits(inputs[at], planned[at]).log_softmax(1)
            gain = clipped_surrogate(log_p.gather(1, chosen[at]) - old[at], advantages[at], CLIP)
            entropy = -(log_p.exp() * log_p).sum(1).mean()
            error = (self._critic(inputs[at]) - targets[at]).square().mean()
            return error - gain - ENTROPY * left * entropy

        for group in self._optimiser.param_groups:
            group["lr"] = RATE * left
        orders = shuffles(len(old), EPOCHS, self._rng)
        descend(self._optimiser, loss, (x for y in orders for x in y.chunk(MINIBATCHES)), 1.0)

    def tensors(self) -> dict[str, Array]:
        tensors = {"detour_gain": np.full((1, 1), SHARPNESS * PRIOR / self._unit, np.float32)}
        for i, layer in enumerate(zip(self._actor.weights, self._actor.biases, strict=True)):
            for name, values in zip(("weight", "bias"), layer, strict=True):
                scale = SHARPNESS if i == len(HIDDEN) else 1
                tensors[f"detour_{name}_{i}"] = (values.detach() * scale).numpy()[None]
        return tensors
