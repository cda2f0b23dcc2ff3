"""Comparing a new controller file with the step that `predict` takes."""

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.export.controller import Controller
from option_zoo.export.metadata import Metadata
from option_zoo.runtime.actor import Actor, given
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.restrictions import suited_options
from option_zoo.runtime.spec.ops import Function

STEPS, STAY = 80, 13  # In all, and in one posture.


def check(controller: Controller, hierarchy: Hierarchy) -> None:
    """Rounding can break a near tie either way, so only a failure on three sequences counts."""
    for seed in range(3):
        problem = _first_difference(controller, hierarchy, np.random.default_rng(seed))
        if problem is None:
            return
    raise OptionZooError(f"The exported file failed its check, and was not written: {problem}.")


def _first_difference(
    controller: Controller, hierarchy: Hierarchy, rng: np.random.Generator
) -> str | None:
    metadata, layout, actor = controller.metadata, hierarchy.architecture, Actor(hierarchy, None)
    source, scale, offset = (metadata.per_actuator(n) for n in ("source", "scale", "offset"))
    change = metadata.per_actuator("max_change", np.inf)
    suited, upset = _suited(hierarchy, metadata), False
    for t, obs in enumerate(plausible_observations(hierarchy, metadata, rng)[:, None]):
        if upset or t % (STEPS // 2) == 0:
            state, memory = controller.initial_state(), np.zeros((1, layout.state_size), np.float32)
            action = metadata.per_actuator("neutral")
        elif t % 5 == 0:  # Visit every option, and end it soon, however rare that is otherwise.
            state[0, :2] = memory[0, :2] = 1 + t // 5 % layout.count, layout.termination.nearly_over
        able = suited(np.hstack([obs, memory[:, layout.state_size - layout.recalled :]]))
        noise = controller.draw_noise(rng)
        found = controller.step(obs[:, metadata.source_columns], state, noise)
        wanted, decided = actor.step(obs, memory, given(noise, NUMPY.columns, noise.size))
        state, target = found.next_state, offset + scale * wanted.ravel()[source]
        action = np.clip(target, action - change, action + change)
        upset = not able[0, int(memory[0, 0]) - 1]
        if found.fault.item() != upset:
            return f"it {'missed' if upset else 'reported'} a fault at step {t}"
        if upset:
            continue
        if (found.option.item(), found.decided.item()) != (memory[0, 0] - 1, decided[0]):
            return f"it chose options differently from predict at step {t}"
        if not (abs(found.action[0] - action) <= 1e-4 * np.maximum(abs(scale), abs(action))).all():
            return f"its action at step {t} was {found.action[0]}, not {action}"
    return None


def _suited(hierarchy: Hierarchy, metadata: Metadata) -> Function:
    layout = hierarchy.architecture
    if not metadata.postures:
        return lambda obs: np.ones((len(obs), layout.count), bool)
    return suited_options(NUMPY, layout.replace(postures=metadata.postures))


def plausible_observations(
    hierarchy: Hierarchy, metadata: Metadata, rng: np.random.Generator
) -> Array:
    """The hierarchy's own examples, in its postures and within the sensors' ranges."""
    layout = hierarchy.architecture
    obs = hierarchy.examples(rng, STEPS)
    postures = list(metadata.postures.values())
    fresh = np.pad(obs, [(0, 0), (0, layout.recalled)])
    for row in np.flatnonzero(~_suited(hierarchy, metadata)(fresh).all(1)):
        postures[row // STAY % len(postures)].put_within(obs[row], layout.observation)
    for posture in [each for each in postures if each.tilt][:1]:  # The last step is on its back.
        obs[-1, layout.observation.columns(posture.orientation)] = 0, 1, 0, 0
    for slot in metadata.fields:
        run = obs[:, slot.source :][:, : slot.size]
        run[:] = run.clip(*slot.limits(slot.size))
        if slot.norm:
            run[~run.any(1), 0] = 1
            run *= np.mean(slot.norm) / np.linalg.norm(run, axis=1, keepdims=True)
    return obs
