"""Options with assigned aims: PPO, under a critic that may know what the robot cannot sense.

The environment gets each step's aim as its attribute `aim`, and `difficulty`, which rises to 1.
The critic reads its attribute `privileged`. A cloned start copies its attribute `reference`.
"""

import math
from dataclasses import replace
from itertools import pairwise
from operator import not_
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
from .cloning import check_names, clone, fit_normalisers, input_mirror, is_fitted, tie_options
from .estimator import Estimator
from .one_skill import OneSkill

Orders = dict[str, tuple[int, ...]]


class AimsPhase(Phase):
    kind: Literal["aims"] = "aims"
    skill: str | None = None
    aims: tuple[tuple[float, ...], ...] = ()
    drawn: float = Field(0, ge=0, le=1, exclude_if=not_)
    shares: tuple[NonNegativeFloat, ...] = ()
    holds: tuple[tuple[PositiveInt, PositiveInt], ...] = Field(((3, 25), (25, 150)), min_length=1)
    mirror: Orders = Field(default_factory=dict)
    handed: bool = Field(False, exclude_if=not_)
    clone_steps: NonNegativeInt = 0
    clone_reads: tuple[str, ...] = Field((), exclude_if=not_)
    clone_batches: PositiveInt = Field(2, exclude_if=lambda count: count == 2)
    critic_batches: NonNegativeInt = Field(0, exclude_if=not_)
    estimated: tuple[NonNegativeInt, ...] = Field((), exclude_if=not_)
    overreach_cost: NonNegativeFloat = Field(0, exclude_if=not_)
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

    def one_skill(self, context: Context) -> OneSkill | None:
        return None if self.skill is None else OneSkill(context.model, self.skill)

    def assignments(self, skill: OneSkill | None, count: int) -> Assignments:
        """`count` is the number of the whole model's options."""
        aims, options, ranges = self.aims, np.arange(count), skill and skill.ranges
        if skill is not None:
            aims, options = aims or tuple(skill.commands), np.zeros(len(skill.options), int)
        if len(aims) != len(options) or len(set(map(len, aims))) > 1:
            raise OptionZooError(f"aims must give {len(options)} lists of numbers, of one length.")
        if self.shares and (len(self.shares) != len(options) or not any(self.shares)):
            raise OptionZooError(f"shares must give {len(options)} numbers, one an option.")
        if ranges and self.aims:
            raise OptionZooError("A commanded skill's aims are its commands, so give no aims.")
        if self.drawn and not (ranges and np.isfinite(ranges.limits()).all()):
            raise OptionZooError("drawn needs a skill whose command has a low and a high.")
        shares, limits = self.shares or (1,) * len(options), ranges.limits() if ranges else None
        return Assignments(np.array(aims), options, shares, self.holds, self.drawn, limits)

    def orders(self, skill: OneSkill | None) -> Orders:
        """`mirror`, with what a skill that is trained alone adds."""
        if skill is None or not self.mirror:
            return self.mirror
        command = self.mirror.get("command", ())
        return self.mirror | {"vector": (1,), "command": (*command, len(command) + 1)}

    def check(self, context: Context) -> None:
        context.model.architecture.action.require_continuous("The phase 'aims'")
        self.assignments(skill := self.one_skill(context), context.model.count)
        layout = (context if skill is None else skill).model.architecture
        if layout.sub_policy.frozen or any(low > high for low, high in self.holds):
            raise OptionZooError(
                "The phase 'aims' needs options to train, and holds of [low, high]."
            )
        check_names(layout, self.clone_reads)
        if self.mirror:
            input_mirror(layout, self.orders(skill))


@trains(AimsPhase)
class Aims(Trainer):
    def __init__(self, phase: AimsPhase, context: Context, seed: int) -> None:
        self._skill = skill = phase.one_skill(context)
        self._plan = phase.assignments(skill, context.model.count)
        context = context if skill is None else replace(context, model=skill.model)
        super().__init__(phase, context, seed)
        tasks, team, self._orders = phase.select(context.tasks), context.team, phase.orders(skill)
        own = range(team.rank, math.ceil(phase.envs / team.size) * team.size, team.size)
        self._env: Any = context.family.make_vector(
            [tasks[i % len(tasks)] for i in own], **phase.env_kwargs
        )
        self._env.reset(seed=0)
        self._plan.begin(len(own))
        self._env.set_attr("aim", list(self._plan.aims.copy()))  # type: ignore[attr-defined]
        sizes = (
            attribute(self._env, "privileged").shape[1],
            phase.critic_width,
            phase.critic_width,
            1,
        )
        self._critic = Critic(sizes, "relu").initialise((1.5, 1.5, 0.3), seed).to(context.device)
        self._returns, self._hooks = Moments(1, 100).to(context.device), []
        if phase.mirror:
            self._hooks = tie_options(context.model, self._orders, phase.handed)
            order = attribute(self._env, "privileged_mirror")[0].tolist()
            mirrors = Mirror(order, sizes[0], "the privileged values"), *map(Mirror.swap, sizes[1:])
            for i, (before, after) in enumerate(pairwise(mirrors)):
                tie(self._critic.weights[i], before, after)
                tie(self._critic.biases[i], None, after)
        self._estimator = Estimator(context.model.sub_policy, phase.estimated, sizes[0])
        self._estimator.to(context.device)
        actor = [*context.model.sub_policy.parameters(), *self._estimator.parameters()]
        groups = actor, self._critic.parameters()
        self._optimiser = context.adam([{"params": list(x), "betas": (0.9, 0.99)} for x in groups])
        self.carried = {
            "own": nn.ModuleList([self._critic, self._returns, self._estimator]),
            "adam": self._optimiser,
        }

    def _stream(self, rng: np.random.Generator) -> Stream:
        actor, task = Actor(self._model.hierarchy(), rng), np.zeros(self._env.num_envs, int)
        return Stream(self._env, actor, task, self._context.max_episode_steps, rng)

    def _agent(self, rng: np.random.Generator, noise: float | None = None) -> Any:
        actor, columns = Actor(self._model.hierarchy(), rng), range(0)
        columns = self._skill.command_columns if self._skill else columns
        return Assigned(actor, self._env, self._plan, rng, noise, columns)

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
            self._optimiser.param_groups[0]["lr"] *= done >= phase.critic_batches
            agent = self._agent(rng)
            pieces = stream.take(agent, phase.steps_per_batch)[0]
            self._learn(
                self._as_wished(pieces, agent.wishes()), agent.privileged(), agent.resets(), rng
            )
            totals += torch.tensor(
                [len(pieces.rewards), pieces.rewards.sum(), pieces.terminated.sum()]
            )
        if self._skill is not None:
            self._skill.hand_back()
        count, paid, ended = team.sum(totals).tolist()
        figures = {"steps": int(count) + steps, "return": 1000 * paid / count}
        return figures | {"endings": 1000 * ended / count} | self._model.noise_figures()

    def _as_wished(self, pieces: Episodes, wishes: Array) -> Episodes:
        """Asking for more than a limit on the rate gives has a cost, or nothing would curb it."""
        costs = self._phase.overreach_cost * abs(wishes - pieces.actions).sum(1)
        return replace(pieces, actions=wishes, rewards=pieces.rewards - costs)

    @torch.no_grad()
    def _set_std(self, std: float) -> None:
        assert self._model.log_std is not None
        self._model.log_std.fill_(math.log(std))

    def _start(self, rng: np.random.Generator) -> int:
        """Fit the normalisers, and clone the reference. Returns the steps that it took."""
        phase, context = self._phase, self._context
        if is_fitted(context.model) and not phase.clone_steps:
            return 0  # New scales would undo what it has learned.
        self._set_std(phase.first_std)
        self._env.set_attr("difficulty", 0.0)
        agent = self._agent(rng, phase.first_std if phase.clone_steps else None)
        pieces = self._stream(rng).take(agent, phase.clone_batches * phase.steps_per_batch)[0]
        obs, options = self._tensor(pieces.observations), self._tensor(pieces.options)
        fit_normalisers(context, obs, self._orders)
        if phase.clone_steps:
            wanted = self._tensor(agent.references())
            clone(context, obs, options, wanted, phase.clone_reads, phase.clone_steps, rng)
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
            half = rows[: len(rows) // 2]
            error = error + self._estimator.loss(features[half], known[half])
            return (error - clipped_surrogate(change, advantages[rows], phase.clip)) / team.size

        orders = shuffles(len(old), phase.epochs, rng, old.device)
        parts = (rows for order in orders for rows in order.chunk(phase.minibatches))
        descend(self._optimiser, loss, parts, 1.0, team.sum_gradients)

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._env.close()
