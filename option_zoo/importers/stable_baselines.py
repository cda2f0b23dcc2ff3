"""A Stable-Baselines3 model or policy. That library is never imported: its objects are enough."""

import math
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.source import Source
from option_zoo.importers.torch_module import open_module
from option_zoo.runtime.spec.spaces import Entry, ObservationSpec, entries_of


def open_model(model: Any, observation: ObservationSpec) -> Source:
    policy, label = getattr(model, "policy", model), f"Stable-Baselines3's {type(model).__name__}"
    if hasattr(policy, "lstm_actor"):
        raise OptionZooError(f"{label} is recurrent. Only feed-forward layers are imported.")
    entries = entries_of(policy.observation_space)
    module = open_module(_Acting(policy, entries, label), label)

    def trace(tracer: Any, x: Any) -> Any:
        if (wanted := sum(entry.size for entry in entries)) != x.width:
            raise OptionZooError(
                f"{label} reads {wanted} values, but is given {x.width}. Say what it reads with "
                "inputs and history."
            )
        return module.trace(tracer, x)

    def run(rows: Array) -> Array:
        parts, training = _split(rows, entries), policy.training
        obs = {
            e.key: parts[e.key].argmax(1) if e.first is not None else parts[e.key] for e in entries
        }
        actions = model.predict(obs.get("", obs), deterministic=True)[0]
        policy.set_training_mode(training)
        return actions.reshape(len(rows), -1)

    keys, offered = [e.key for e in entries], {e.key for e in observation.entries}
    return replace(
        module,
        trace=trace,
        run=run,
        inputs=keys if all(keys) and set(keys) <= offered else None,
        normalizer=getattr(model, "get_vec_normalize_env", lambda: None)(),
    )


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
                f"{label} is not like PPO, A2C, SAC, TD3 or DQN. Export it to ONNX."
            )
        self.layers, self._limits = nn.Sequential(*layers), None
        if isinstance(space, gym.spaces.Box):
            self._limits = [
                torch.tensor(np.float32(x)).view(1, math.prod(space.shape))
                for x in (space.low, space.high)
            ]

    def forward(self, rows: Tensor) -> Tensor:
        parts = _split(rows, self._entries)
        outputs = self.layers(parts.get("", parts))
        if self._limits is None:
            return outputs.argmax(1) if self._greedy else outputs
        low, high = self._limits
        if self._squashed:
            return low + 0.5 * (outputs + 1) * (high - low)
        return torch.minimum(torch.maximum(outputs, low), high)
