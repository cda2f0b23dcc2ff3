"""Comparing a new controller file with the step that `predict` takes."""

import numpy as np
import torch

from option_zoo.arrays import Array
from option_zoo.errors import OptionZooError
from option_zoo.export.controller import Controller
from option_zoo.model.config import FixedLength, Rbf, Table
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.networks import Network
from option_zoo.model.spaces import BoxAction
from option_zoo.model.step import Noise, step

STEPS = 80


def check(controller: Controller, model: OptionsModel) -> None:
    """Rounding can break a near tie either way, so only a failure on three sequences counts."""
    for seed in range(3):
        problem = _first_difference(controller, model, np.random.default_rng(seed))
        if problem is None:
            return
    raise OptionZooError(f"The exported file failed its check, and was not written: {problem}.")


def _first_difference(
    controller: Controller, model: OptionsModel, rng: np.random.Generator
) -> str | None:
    metadata, ending = controller.metadata, model.termination
    source, scale, offset = (metadata.per_actuator(n) for n in ("source", "scale", "offset"))
    change = metadata.per_actuator("max_change", np.inf)
    for t, obs in enumerate(_plausible_observations(model, rng)[:, None]):
        if t % (STEPS // 2) == 0:
            state, memory = (
                controller.initial_state(),
                torch.zeros(1, model.architecture.state_size),
            )
            action = metadata.per_actuator("neutral")
        elif t % 5 == 0:  # Visit every option, and end it soon, however rare that is otherwise.
            progress = ending.steps - 1 if isinstance(ending, FixedLength) else 0.499
            state[0, :2] = memory[0, :2] = torch.tensor([1 + t // 5 % model.count, progress])
        noise = controller.draw_noise(rng)
        found = controller.step(obs[:, metadata.source_columns], state, noise)
        wanted = step(model, torch.from_numpy(obs), memory, _as_noise(noise, model))
        state, memory = found.next_state, wanted.state
        target = offset + scale * wanted.action.numpy().ravel()[source]
        action = np.clip(target, action - change, action + change)
        if found.fault.item():
            return f"it reported a fault at step {t}"
        if (found.option.item(), found.decided.item()) != (
            wanted.option.item(),
            wanted.decided.item(),
        ):
            return f"it chose options differently from predict at step {t}"
        if not (abs(found.action[0] - action) <= 1e-4 * np.maximum(abs(scale), abs(action))).all():
            return f"its action at step {t} was {found.action[0]}, not {action}"
    return None


def _as_noise(noise: Array, model: OptionsModel) -> Noise | None:
    if not noise.size:
        return None
    draws = torch.from_numpy(noise)
    action = draws[:, 2:] if isinstance(model.architecture.action, BoxAction) else draws[:, -1]
    return Noise(draws[:, 0], draws[:, 1], action if noise.size > 2 else None)


def _plausible_observations(model: OptionsModel, rng: np.random.Generator) -> Array:
    """Values of the size that each network expects, going by its normaliser or its grid."""
    spec = model.architecture.observation
    obs = rng.standard_normal((STEPS, spec.size)).astype(np.float32)
    for network in (each for each in model.modules() if isinstance(each, Network)):
        start = 0
        for transform, feature in zip(network.config.inputs, network.inputs, strict=True):
            shape, size = (STEPS, len(feature.columns)), transform.size(spec)
            if isinstance(transform, Rbf):
                obs[:, feature.columns] = rng.uniform(transform.low, transform.high, shape)
            elif isinstance(network.config, Table):
                obs[:, feature.columns] = np.eye(size)[rng.integers(size, size=STEPS)]
            elif network.layout.normalize and feature.minus is None:
                mean, std = (x[start : start + size].numpy() for x in (network.mean, network.std))
                obs[:, feature.columns] = rng.normal(mean, std, shape)
            start += size
    if (graph := model.graph) is not None:  # Among its landmarks, and for long enough to stall.
        for columns, stay in ((graph.position, STEPS // 4), (graph.goal, 1)):
            places = rng.choice(graph.routes.points, STEPS // stay)
            obs[:, columns] = rng.normal(places, graph.places.spacing / 2).repeat(stay, 0)
    return obs
