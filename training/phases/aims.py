"""Options with assigned aims: PPO, under a critic that may know what the robot cannot sense.

The environment gets each step's aim as its attribute `aim`, and `difficulty`, which rises to 1.
The critic reads its attribute `privileged`. A cloned start copies its attribute `reference`.
"""

import math
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from option_zoo.base import Array, OptionZooError
from option_zoo.base.seeds import generator
from option_zoo.learning.critic import Critic
from option_zoo.learning.maths.returns import generalised_advantages
from option_zoo.learning.minibatches import clipped_surrogate, descend, shuffles
from option_zoo.learning.model.ops import ops_like
from option_zoo.learning.normalisers import Moments
from option_zoo.rollout.collector import Stream
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.actor import Actor

from ..base.mirror import Mirror, tie
from ..base.trainer import Context, Phase, Trainer, trains
from .assigning import Assigned, Assignments, attribute
from .cloning import clone, fit_normalisers, input_mirror, tie_options

Orders = dict[str, tuple[int, ...]]


class AimsPhase(Phase):
    kind: Literal["aims"] = "aims"
    aims: tuple[tuple[float, ...], ...]
    shares: tuple[NonNegativeFloat, ...] = ()
    holds: tuple[tuple[PositiveInt, PositiveInt], ...] = Field(((3, 25), (25, 150)), min_length=1)
    mirror: Orders = Field(default_factory=dict)
    clone_steps: NonNegativeInt = 0
    ramp_batches: NonNegativeInt = 0
    envs: PositiveInt = 384
    steps_per_batch: PositiveInt = 24
    batches_per_update: PositiveInt = 100
    epochs: PositiveInt = 3
    minibatches: PositiveInt = 4
    learning_rate: PositiveFloat = 1.5e-3
    discount: float = Field(0.975, gt=0, lt=1)
    gae_lambda: float = Field(0.92, ge=0, le=1)
    clip: PositiveFloat = 0.2
    critic_width: PositiveInt = 128
    first_std: PositiveFloat = 0.125
    last_std: PositiveFloat = 0.05

    def check(self, context: Context) -> None:
        layout = context.model.architecture
        layout.action.require_continuous("The phase 'aims'")
        if len(self.aims) != layout.count or len(set(map(len, self.aims))) > 1:
            raise OptionZooError(f"aims must give {layout.count} lists of numbers, of one length.")
        if self.shares and (len(self.shares) != layout.count or not any(self.shares)):
            raise OptionZooError(f"shares must give {layout.count} numbers, one an option.")
        if layout.sub_policy.frozen or any(low > high for low, high in self.holds):
            raise OptionZooError(
                "The phase 'aims' needs options to train, and holds of [low, high]."
            )
        if self.mirror:
            input_mirror(layout, self.mirror)


@trains(AimsPhase)
class Aims(Trainer):
    def __init__(self, phase: AimsPhase, context: Context, seed: int) -> None:
        super().__init__(phase, context, seed)
        tasks, team, count = phase.select(context.tasks), context.team, context.model.count
        own = range(team.rank, math.ceil(phase.envs / team.size) * team.size, team.size)
        self._env: Any = context.family.make_vector(
            [tasks[i % len(tasks)] for i in own], **phase.env_kwargs
        )
        self._env.reset(seed=0)
        self._plan = Assignments(np.array(phase.aims), phase.shares or (1,) * count, phase.holds)
        self._env.set_attr("aim", [self._plan.aims[0]] * len(own))  # type: ignore[attr-defined]
        sizes = (
            attribute(self._env, "privileged").shape[1],
            phase.critic_width,
            phase.critic_width,
            1,
        )
        self._critic = Critic(sizes, "relu").initialise((1.5, 1.5, 0.3), seed).to(context.device)
        self._returns, self._hooks = Moments(1, 100).to(context.device), []
        if phase.mirror:
            self._hooks = tie_options(context.model, phase.mirror)
            order = attribute(self._env, "privileged_mirror")[0].tolist()
            mirrors = Mirror(order, sizes[0], "the privileged values"), *map(Mirror.swap, sizes[1:])
            for i, (before, after) in enumerate(pairwise(mirrors)):
                tie(self._critic.weights[i], before, after)
                tie(self._critic.biases[i], None, after)
        groups = context.model.sub_policy.parameters(), self._critic.parameters()
        self._optimiser = context.adam([{"params": list(x), "betas": (0.9, 0.99)} for x in groups])
        self.carried = {
            "own": nn.ModuleList([self._critic, self._returns]),
            "adam": self._optimiser,
        }

    def _stream(self, rng: np.random.Generator) -> Stream:
        actor, task = Actor(self._model.hierarchy(), rng), np.zeros(self._env.num_envs, int)
        return Stream(self._env, actor, task, self._context.max_episode_steps, rng)

    def _agent(self, rng: np.random.Generator, noise: float | None = None) -> Any:
        return Assigned(Actor(self._model.hierarchy(), rng), self._env, self._plan, rng, noise)

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, team = self._phase, self._context.team
        rng, totals = generator(*seed, team.rank), torch.zeros(3, dtype=torch.float64)
        self._plan.begin(self._env.num_envs)
        steps = self._start(rng) if update == 0 else 0
        stream = self._stream(rng)
        for done in range(
            update * phase.batches_per_update, (update + 1) * phase.batches_per_update
        ):
            share = done / (phase.updates * phase.batches_per_update)
            self._set_std(phase.first_std ** (1 - share) * phase.last_std**share)
            self._env.set_attr("difficulty", min(1, (done + 1) / (phase.ramp_batches + 1)))
            for group in self._optimiser.param_groups:
                group["lr"] = phase.learning_rate * max(1 - share, 0.03) * min(1, (done + 1) / 5)
            agent = self._agent(rng)
            pieces = stream.take(agent, phase.steps_per_batch)[0]
            self._learn(pieces, agent.privileged(), agent.resets(), rng)
            totals += torch.tensor(
                [len(pieces.rewards), pieces.rewards.sum(), pieces.terminated.sum()]
            )
        count, paid, ended = team.sum(totals).tolist()
        figures = {"steps": int(count) + steps, "return": 1000 * paid / count}
        return figures | {"endings": 1000 * ended / count} | self._model.noise_figures()

    @torch.no_grad()
    def _set_std(self, std: float) -> None:
        assert self._model.log_std is not None
        self._model.log_std.fill_(math.log(std))

    def _start(self, rng: np.random.Generator) -> int:
        """Fit the normalisers, and clone the reference. Returns the steps that it took."""
        phase, context = self._phase, self._context
        self._set_std(phase.first_std)
        self._env.set_attr("difficulty", 0.0)
        agent = self._agent(rng, phase.first_std if phase.clone_steps else None)
        pieces = self._stream(rng).take(agent, 2 * phase.steps_per_batch)[0]
        obs, options = self._tensor(pieces.observations), self._tensor(pieces.options)
        fit_normalisers(context, obs, phase.mirror)
        if phase.clone_steps:
            clone(context, obs, options, self._tensor(agent.references()), phase.clone_steps, rng)
        return len(obs) * context.team.size

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, device=self._context.device)

    def _log_probs(self, features: Tensor, options: Tensor, actions: Tensor) -> Tensor:
        model = self._model
        assert model.log_std is not None
        outputs, log_std = model.sub_policy.outputs(features, options), model.log_std[0].detach()
        spread = model.architecture.action.distribution(ops_like(outputs), outputs, log_std)
        return spread.log_prob(actions)[:, None]

    def _learn(
        self, pieces: Episodes, privileged: Array, cut: Array, rng: np.random.Generator
    ) -> None:
        """`privileged` is [environments, steps + 1, values]. A reset followed the `cut` steps."""
        phase, team, known = self._phase, self._context.team, self._tensor(privileged)
        acted = pieces.options, pieces.actions, pieces.terminated, pieces.last
        options, actions, terminated, last = map(self._tensor, acted)
        with torch.no_grad():
            features = self._model.sub_policy.features(self._tensor(pieces.observations))
            old, (mean, std) = self._log_probs(features, options, actions), self._returns.get(1e-3)
            values = mean + std * self._critic(known)[..., 0]
            v_t, v_tp1 = values[:, :-1].flatten(), values[:, 1:].flatten()
            # After a reset the next value is another episode's, so this one's stands in for it.
            v_tp1 = v_t.where(self._tensor(cut), v_tp1)
            rewards = self._tensor(pieces.rewards).float()
            advantages = generalised_advantages(
                rewards, v_t, v_tp1, terminated, last, phase.discount, phase.gae_lambda
            )[:, None]
            self._returns.add(returns := advantages + v_t[:, None], team.mean)
            mean, std = self._returns.get(1e-3)
            returns, known = (returns - mean) / std, known[:, :-1].flatten(0, 1)
            advantages = ((advantages - advantages.mean()) / (advantages.std() + 1e-8)).clamp(-5, 5)

        def loss(rows: Tensor) -> Tensor:
            change = self._log_probs(features[rows], options[rows], actions[rows]) - old[rows]
            error = (self._critic(known[rows]) - returns[rows]).square().mean()
            return (error - clipped_surrogate(change, advantages[rows], phase.clip)) / team.size

        orders = shuffles(len(old), phase.epochs, rng, old.device)
        parts = (rows for order in orders for rows in order.chunk(phase.minibatches))
        descend(self._optimiser, loss, parts, 1.0, team.sum_gradients)

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._env.close()
