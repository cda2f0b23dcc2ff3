"""PPO (Schulman et al., 2017), and RL² (Duan et al., 2016): PPO on a policy with a memory.

RL² sees its last action and reward, and keeps its memory through a trial of several episodes of one
task. Neither has options, so a run leaves `baseline.safetensors` and no checkpoint.
"""

import copy
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from option_zoo.base import OptionZooError
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.learning.maths.regression import standardised
from option_zoo.learning.maths.returns import generalised_advantages
from option_zoo.learning.minibatches import clipped_surrogate, descend, shuffles
from option_zoo.learning.normalisers import Moments
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.hierarchy import part_of, prefixed

from ..base.trainer import Context, Phase, Trainer, draw_tasks, trains
from .flat_policy import Feedback, FlatAgent, FlatPolicy


class FlatPhase(Phase):
    """The weights after each of `keep` updates are stored beside the last."""

    trains_options: ClassVar[bool] = False

    envs: PositiveInt = 16
    width: int = Field(64, ge=1, le=4096)
    initial_std: PositiveFloat = 0.5
    epochs: PositiveInt = 4
    minibatches: PositiveInt = 8
    learning_rate: PositiveFloat = 1e-3
    discount: float = Field(0.99, gt=0, le=1)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    clip: PositiveFloat = 0.2
    action_entropy: NonNegativeFloat = 0.0
    keep: tuple[PositiveInt, ...] = ()

    def check(self, context: Context) -> None:
        if context.team.size > 1:
            raise OptionZooError("PPO and RL² run in one process. Start them without torchrun.")


class PpoPhase(FlatPhase):
    kind: Literal["ppo"] = "ppo"
    memory: ClassVar[int] = 0
    episodes_per_trial: ClassVar[int] = 1
    unroll: ClassVar[int] = 1


class Rl2Phase(FlatPhase):
    """Gradients go back through `unroll` steps at most."""

    kind: Literal["rl2"] = "rl2"
    memory: int = Field(64, ge=1, le=4096)
    episodes_per_trial: PositiveInt = 2
    unroll: PositiveInt = 32


def policy_for(
    phase: PpoPhase | Rl2Phase, env: VectorEnv[Any, Any, Any], seed: int = 0
) -> FlatPolicy:
    return FlatPolicy(as_seen(phase, env), phase.width, phase.memory, phase.initial_std, seed)


def as_seen(phase: PpoPhase | Rl2Phase, env: VectorEnv[Any, Any, Any]) -> VectorEnv[Any, Any, Any]:
    return Feedback(env) if phase.memory else env


class Trials(NamedTuple):
    """[T, N, ...]. Each ends with a row that holds its last observation and is not `real`."""

    obs: Tensor
    actions: Tensor
    rewards: Tensor
    terminated: Tensor
    real: Tensor

    @classmethod
    def of(cls, rounds: Sequence[Episodes], multiple: int) -> "Trials":
        """Trial n is episode n of every round. T is a multiple of `multiple`."""
        last, lengths = rounds[-1], np.stack([each.lengths for each in rounds])
        ends, trials = lengths.sum(0), np.arange(len(last))
        shape = (ends.max() // multiple + 1) * multiple, len(last)
        obs = np.zeros((*shape, last.observations.shape[1]), np.float32)
        actions = np.zeros((*shape, *last.actions.shape[1:]), last.actions.dtype)
        rewards, terminated = np.zeros(shape, np.float32), np.zeros(shape, bool)
        for each, start in zip(rounds, lengths.cumsum(0) - lengths, strict=True):
            at = each.per_step(start) + each.time, each.per_step(trials)
            obs[at], actions[at], rewards[at] = each.observations, each.actions, each.rewards
        obs[ends, trials], terminated[ends - 1, trials] = (
            last.final_observations,
            last.ended_by_task,
        )
        real = np.arange(shape[0])[:, None] < ends
        return cls(*map(torch.from_numpy, (obs, actions, rewards, terminated, real)))


@trains(PpoPhase, Rl2Phase)
class Flat(Trainer):
    def __init__(self, phase: PpoPhase | Rl2Phase, context: Context, seed: int) -> None:
        super().__init__(phase, context, seed)
        self._tasks = phase.select(context.tasks)
        with closing(context.family.make_vector(self._tasks[:1], **phase.env_kwargs)) as env:
            self._acting = policy_for(phase, env, seed)  # Stays on the CPU.
        self._policy, self._returns = copy.deepcopy(self._acting), Moments(1, 20)
        own = nn.ModuleList([self._policy, self._returns]).to(context.device)
        self._optimiser = context.adam(self._policy.parameters())
        self.carried = {"own": own, "adam": self._optimiser}
        self._kept: dict[str, Tensor] = {}

    def step(self, update: int, seed: tuple[int, ...]) -> dict[str, float]:
        phase, context, rng = self._phase, self._context, generator(*seed)
        tasks = [self._tasks[i] for i in draw_tasks(rng, len(self._tasks), phase.envs)]
        self._acting.load_state_dict({k: v.cpu() for k, v in self._policy.state_dict().items()})
        with closing(context.family.make_vector(tasks, **phase.env_kwargs)) as env:
            collector = Collector(as_seen(phase, env), context.max_episode_steps)
            agent = FlatAgent(self._acting, collector, rng)
            rounds = [
                agent.run(draw_seeds(rng, phase.envs)) for _ in range(phase.episodes_per_trial)
            ]
        trials = Trials(*(each.to(context.device) for each in Trials.of(rounds, phase.unroll)))
        self._learn(trials, 1 - update / phase.updates, rng)
        self._policy.inputs.add(trials.obs[trials.real])
        if update + 1 in phase.keep:
            self._kept |= prefixed(str(update + 1), copy.deepcopy(self._policy.state_dict()))
        return {
            "steps": int(trials.real.sum()),
            "return": float(rounds[-1].returns().mean()),
            "return_before": float(rounds[0].returns().mean()),
        }

    @torch.no_grad()
    def _pieces(self, trials: Trials) -> list[Tensor]:
        """All that the loss reads, cut into pieces: [unroll, P, ...]."""
        phase, policy, real = self._phase, self._policy, trials.real
        x = policy.normalised(trials.obs)
        first = x.new_zeros(x.shape[1], policy.memory)
        states = policy.remember(x, first)
        seen = torch.cat([x, states], 2)
        mean, std = self._returns.get(1e-3)
        values = mean + std * policy.critic(seen)[..., 0]
        last = real & ~real.roll(-1, 0)
        steps = (trials.rewards, values, values.roll(-1, 0), trials.terminated, last)
        rewards, v_t, v_tp1, terminated, ends = (each.T[real.T] for each in steps)
        found = generalised_advantages(
            rewards, v_t, v_tp1, terminated, ends, phase.discount, phase.gae_lambda
        )
        self._returns.add((found + v_t)[:, None])
        mean, std = self._returns.get(1e-3)
        advantages, returns = torch.zeros_like(values), torch.zeros_like(values)
        advantages.T[real.T] = standardised(found, torch.ones_like(found))
        returns.T[real.T] = (found + v_t - mean) / std
        old = policy.distribution(seen).log_prob(trials.actions)
        before = torch.cat([first[None], states[:-1]])
        columns = (x, before, trials.actions, old, advantages, returns, real)
        pieces = [c.unflatten(0, (-1, phase.unroll)).transpose(0, 1).flatten(1, 2) for c in columns]
        return [each[:, pieces[-1][0]] for each in pieces]

    def _learn(self, trials: Trials, left: float, rng: np.random.Generator) -> None:
        phase, policy, pieces = self._phase, self._policy, self._pieces(trials)
        self._optimiser.param_groups[0]["lr"] = phase.learning_rate * left

        def loss(rows: Tensor) -> Tensor:
            x, before, *others, real = (each.index_select(1, rows) for each in pieces)
            seen = torch.cat([x, policy.remember(x, before[0])], 2)
            seen, actions, old, advantages, returns = (each[real] for each in (seen, *others))
            distribution = policy.distribution(seen)
            change = distribution.log_prob(actions) - old
            return (
                -clipped_surrogate(change[:, None], advantages[:, None], phase.clip)
                + 0.5 * (policy.critic(seen)[:, 0] - returns).square().mean()
                - left * phase.action_entropy * distribution.entropy().mean()
            )

        orders = shuffles(pieces[0].shape[1], phase.epochs, rng, self._context.device)
        descend(self._optimiser, loss, (x for o in orders for x in o.chunk(phase.minibatches)), 1.0)

    def weights(self) -> dict[str, Tensor]:
        """The policy's tensors, each after the number of updates that it had."""
        return self._kept | prefixed(str(self._phase.updates), self._policy.state_dict())

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | prefixed("kept", self._kept)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        self._kept = part_of(state, "kept")
