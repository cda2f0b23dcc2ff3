"""Noticing observations that have the right size, but cannot be what the options expect."""

import numpy as np

from option_zoo.base import Array, OptionZooError, warn
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.features import reads_plainly
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.networks import Mlp

FAR = 8.0  # Standard deviations.


class InputCheck:
    """It warns once at most."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        layout = hierarchy.architecture
        self._spec, network, tensors = (
            layout.observation,
            layout.sub_policy,
            hierarchy.part("sub_policy"),
        )
        tables = {
            each.fields
            for each, *_ in layout.networks().values()
            if each.tabular and reads_plainly(each)
        }
        self._one_hots = {name: self._spec.columns(name) for fields in tables for name in fields}
        self._usual: dict[str, tuple[Array, Array]] = {}
        self._warned = False
        start = 0
        for feature in network.inputs if "mean" in tensors else ():
            plain = reads_plainly(Mlp(inputs=(feature,)))
            for i, name in enumerate(feature.fields if plain else ()):
                at = (
                    start
                    + self._spec.count(*feature.fields[:i])
                    + np.arange(self._spec.count(name))
                ) % len(tensors["mean"])  # Repeated runs of inputs share one normaliser.
                self._usual[name] = tensors["mean"][at], tensors["std"][at]
            start += feature.size(layout)

    def of_rows(self, obs: Array, starting: bool) -> None:
        for name, columns in self._one_hots.items():
            if (np.count_nonzero(obs[:, columns] > 0.5, axis=1) > 1).any():
                raise OptionZooError(
                    f"The field {name!r} must be one-hot, but several of its values are set."
                )
        for name, (mean, _) in self._usual.items() if starting else ():
            q = obs[:, self._spec.columns(name)]
            if (
                len(mean) == 4
                and np.allclose(np.square(q).sum(1), 1, atol=0.02)
                and (q @ mean < -0.7).any()
            ):
                raise OptionZooError(
                    f"The field {name!r} looks like a quaternion of the opposite sign to those "
                    "that the options were trained on. They take −q for another rotation than q, "
                    "so negate it."
                )

    def of_episodes(self, episodes: Episodes) -> None:
        self.of_rows(episodes.observations, False)
        self.of_rows(starts := episodes.observations[episodes.first], True)
        far = [
            name
            for name, (mean, std) in self._usual.items()
            if (abs(starts[:, self._spec.columns(name)] - mean) > FAR * std).sum(1).min() > 1
        ]
        if far and not self._warned:
            self._warned = True
            warn(
                f"Episodes start with {', '.join(far)} far from all that the options were trained "
                "on. If the observation is in another order, say where each field is, as in "
                f"fields={{{far[0]!r}: slice(start, stop)}}."
            )
