"""A Stable-Baselines3 model or policy. That library is never imported: its objects are enough."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.source import Computation, Source, check_width
from option_zoo.importers.torch_module import computation_of
from option_zoo.runtime.spec.spaces import Entry, ObservationSpec, entries_of


def open_model(model: Any, observation: ObservationSpec) -> Source:
    policy, label = getattr(model, "policy", model), f"Stable-Baselines3's {type(model).__name__}"
    entries = entries_of(policy.observation_space)

    def run(rows: Array) -> Array:
        training, state, actions = policy.training, None, []
        for row in rows[:, None]:
            parts = _split(row, entries)
            obs = {
                e.key: parts[e.key].argmax(1) if e.first is not None else parts[e.key]
                for e in entries
            }
            action, state = model.predict(obs.get("", obs), state, deterministic=True)
            actions.append(action.ravel())
        policy.set_training_mode(training)
        return np.array(actions, np.float32)

    def reading(width: int) -> Computation:
        check_width(label, sum(entry.size for entry in entries), width)
        return computation_of(_Acting(policy, entries, label), label, width)._replace(run=run)

    defaults = {
        "inputs": _inputs(entries, observation),
        "normalizer": getattr(model, "get_vec_normalize_env", lambda: None)(),
        # A model that was loaded without its environment does not tell what stacked its frames.
        "history_start": "zeros" if hasattr(getattr(model, "env", None), "stacked_obs") else None,
    }
    return Source(label, reading, defaults)


def _inputs(entries: tuple[Entry, ...], observation: ObservationSpec) -> list[Any] | None:
    """Its own keys. VecFrameStack stacks along the last axis, so each row of a matrix is a term."""
    offered, inputs = {each.key: each.shape for each in observation.entries}, []
    for entry in entries:
        if (shape := offered.get(entry.key)) is None:
            return None
        size = math.prod(shape)
        stacked = len(shape) > 1 and shape != entry.shape and shape[:-1] == entry.shape[:-1]
        run = shape[-1] if stacked else size
        inputs += [(entry.key, slice(start, start + run)) for start in range(0, size, run)]
    return inputs


class _Memory(nn.Module):
    """sb3-contrib's LSTM, with its state in buffers."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.lstm = lstm
        self.hidden: Tensor = nn.Buffer(torch.zeros(lstm.num_layers, 1, lstm.hidden_size))
        self.cell: Tensor = nn.Buffer(torch.zeros_like(self.hidden))

    def forward(self, features: Tensor) -> Tensor:
        outputs, (self.hidden, self.cell) = self.lstm(features[None], (self.hidden, self.cell))
        return outputs[0]


def _split(rows: Any, entries: tuple[Entry, ...]) -> dict[str, Any]:
    starts = np.cumsum([0, *(entry.size for entry in entries)]).tolist()
    return {
        e.key: rows[:, a : a + e.size].reshape(-1, *e.shape)
        for a, e in zip(starts, entries, strict=False)
    }


class _Acting(nn.Module):
    """From a flat observation to `predict`'s deterministic action, or to the logits of a choice."""

    def __init__(self, policy: Any, entries: tuple[Entry, ...], label: str) -> None:
        super().__init__()
        self._entries, space = entries, policy.action_space
        self._greedy, self._squashed = hasattr(policy, "q_net"), policy.squash_output
        actor: Any = getattr(policy, "actor", None)
        if self._greedy and hasattr(policy.q_net, "q_net"):
            layers = [policy.q_net.features_extractor, policy.q_net.q_net]
        elif hasattr(policy, "mlp_extractor"):
            layers = [
                policy.pi_features_extractor,
                *([_Memory(policy.lstm_actor)] if hasattr(policy, "lstm_actor") else []),
                policy.mlp_extractor.policy_net,
                policy.action_net,
            ]
            layers += [nn.Tanh()] * self._squashed
        elif hasattr(actor, "latent_pi"):
            layers = [actor.features_extractor, actor.latent_pi, actor.mu, nn.Tanh()]
        elif hasattr(actor, "mu"):
            layers = [actor.features_extractor, actor.mu]
        else:
            raise OptionZooError(
                f"{label} is not like PPO, RecurrentPPO, A2C, SAC, TD3 or DQN. Export it to ONNX."
            )
        self.layers, self._limits = nn.Sequential(*layers), None
        if isinstance(space, gym.spaces.Box):
            self._limits = [
                torch.tensor(np.float32(x)).view(1, math.prod(space.shape))
                for x in (space.low, space.high)
            ]

    def forward(self, rows: Tensor) -> Tensor:
        parts = _split(rows.float(), self._entries)
        outputs = self.layers(parts.get("", parts))
        if self._limits is None:
            return outputs.argmax(1) if self._greedy else outputs
        low, high = self._limits
        if self._squashed:
            return low + 0.5 * (outputs + 1) * (high - low)
        return torch.minimum(torch.maximum(outputs, low), high)
