"""The value of holding each option, by fitted double Q-learning (van Hasselt, 2010)."""

from collections.abc import Sequence

import numpy as np

from option_zoo.base import Array
from option_zoo.methods.general.duelling import Duelling
from option_zoo.methods.general.windows import Windows
from option_zoo.methods.perceptrons import layer_shapes
from option_zoo.rollout.episodes import Episodes
from option_zoo.runtime.ensemble import Ensemble
from option_zoo.runtime.geometry import Geometry
from option_zoo.runtime.networks import MUTED
from option_zoo.runtime.ops import NUMPY

MEMBERS = 2
CLIP = 10.0
FEW = 5  # Episodes.
RUN, TRACE = 4, 0.6  # A target looks so many windows ahead, each counting so much less.
WIDENING = 0.5  # Of the gaps between options: advantage learning (Bellemare et al., 2016).
STILL = 0.03  # Inputs that change by fewer standard deviations than this have not changed.
QUIET = 4  # Inputs that are mostly noise start out so many times smaller.
# Logits for each unit of value. The policy is then all but greedy, even when it samples.
SHARPNESS = 300.0


class OptionValues:
    """Rewards are centred and scaled, so that their own scale does not matter.

    `numbers` holds all that is learned. No policy is taken to choose options that are not
    `ordinary`.
    """

    def __init__(
        self, feature: Geometry, inputs: int, options: int, width: int, ordinary: Sequence[int] = ()
    ) -> None:
        self._ordinary = np.array(ordinary or range(options))
        self.network = Ensemble(
            inputs=(feature,),
            hidden=(width, width),
            activation="layer_norm_relu",
            normalize=True,
            clip=CLIP,
            members=MEMBERS,
        )
        self._expand, self._options = feature.expander(NUMPY), options
        self._of_differences = feature.of_differences()
        # Where things lie from the body says much about which option is best, but little about the
        # value of a state. The lasso would mute it. Beside it, the rest is mostly noise.
        own_frame = feature.in_body_frame()
        self._noisy = ~own_frame & own_frame.any()
        self._mutable = np.append(1 - own_frame + self._noisy, 0).astype(np.float32)
        shapes = layer_shapes(MEMBERS, inputs, width, options + 1)
        count = sum(int(np.prod(shape)) for shape in shapes)
        sizes = {"online": count, "average": count, "mean": inputs, "std": inputs}
        sizes |= dict.fromkeys(("centre", "scale", "rounds"), 1)
        self.numbers = {name: np.zeros(size, np.float32) for name, size in sizes.items()}
        self._nets = {x: Duelling(self.numbers[x], shapes) for x in ("online", "average")}

    def start(
        self, values: Array, of_body: Array, episodes: Episodes, rng: np.random.Generator
    ) -> None:
        """From the first episodes, and the fields' values in them."""
        self._nets["online"].randomise(rng)
        self.numbers["centre"][:] = episodes.rewards.mean(dtype=np.float64)
        self._normalise(features := self._expand(values))
        if len(episodes) < FEW:  # They show how large a difference is, but not how it varies.
            size = np.sqrt(np.square(features[:, self._of_differences], dtype=float).mean(0))
            self.numbers["mean"][self._of_differences] = 0
            self.numbers["std"][self._of_differences] = size
        self.numbers["std"][: len(of_body)][of_body] *= 2  # The body's values start out quieter.
        self.numbers["std"][self._noisy] *= QUIET

    def _normalise(self, features: Array) -> None:
        """Inputs that have not varied yet have a `std` of 0, and get one as soon as they do."""
        mean, std = self.numbers["mean"], self.numbers["std"]
        if (still := std == 0).any():
            x = features[:, still].astype(np.float64)
            spread = np.maximum(x.std(0), np.ptp(x, axis=0) / 8)
            mean[still], std[still] = x.mean(0), spread * (spread > 1e-6 * abs(x).max(0))

    def _scales(self) -> dict[str, Array]:
        std = self.numbers["std"]
        return {"mean": self.numbers["mean"], "std": np.where(std > 0, std, MUTED)}

    def _inputs(self, features: Array) -> Array:
        """With a last column of ones."""
        x = np.ones((len(features), features.shape[1] + 1), np.float32)
        x[:, :-1] = self.network.prepare(NUMPY, self._scales())(features)
        return x

    def _values(self, x: Array) -> Array:
        """[members, options, N], in parts that fit in the processor's cache."""
        parts = np.array_split(x, 1 + len(x) // 256)
        return np.concatenate([self._nets["online"].values(part.T) for part in parts], 2)

    def fit(
        self, windows: Windows, order: Array, discount: float, rate: float, lasso: float
    ) -> None:
        """One round: targets for all the windows, then a step for each row of `order`."""
        numbers, features, online = self.numbers, self._expand(windows.before), self._nets["online"]
        self._normalise(features)
        x, one_hots = self._inputs(features), np.eye(self._options, dtype=np.float32)
        if (targets := self._targets(windows, x, discount)) is None:
            return
        q = self._values(x).mean(0)
        targets -= WIDENING * (q[self._ordinary].max(0) - q[windows.option, np.arange(len(x))])
        for rows in order:
            online.differentiate(x[rows].T, one_hots[:, windows.option[rows]], targets[rows])
            online.descend(rate, lasso * self._mutable)
        share = max(0.1, 1 / (1 + numbers["rounds"].item() / 4))
        numbers["rounds"] += 1
        numbers["average"] += share * (numbers["online"] - numbers["average"])

    def _targets(self, windows: Windows, before: Array, discount: float) -> Array | None:
        """None until the reward has varied."""
        centre, scale = self.numbers["centre"].item(), self.numbers["scale"]
        onward = discount ** windows.steps.astype(np.float64) * ~windows.terminated
        # Every step is charged the mean reward, so an ending is charged for all the steps after it.
        pay = windows.pay - centre * (1 - onward) / (1 - discount)
        if not scale.item():
            scale[:] = 5 * pay.std() * (np.ptp(pay) > 1e-5 * abs(windows.pay).max())
            if not scale.item():
                return None
        after, each = self._inputs(self._expand(windows.after)), np.arange(len(pay))
        q = self._values(after)
        # Where an option changes nothing, the policy would choose it again, for ever. Valuing it so
        # is the consistent operator of Bellemare et al. (2016).
        switch = windows.switch * (np.square(after - before).mean(1) > STILL**2)
        favoured = self._ordinary[q[:, self._ordinary].argmax(1)]
        best = np.take_along_axis(np.roll(q, 1, 0), favoured[:, None], 1).mean(0)[0]
        q = q.mean(0)
        held = q[windows.option, each]
        # The gaps are learned widened. Carried on as they are, they would grow without end.
        own = pay / scale + onward * (best - (1 - switch) * (1 - WIDENING) * (best - held))
        # Along a run of windows, later errors count too: Q*(λ) of Harutyunyan et al. (2016).
        following = q[np.roll(windows.option, -1), each]
        trace, targets = TRACE * onward * (windows.next > 0), own
        for _ in range(RUN - 1):
            targets = own + trace * (np.roll(targets, -1) - following)
        return targets.astype(np.float32)

    def weights(self, kind: str) -> dict[str, Array]:
        """The "online" or the "average" weights, as tensors of `network`."""
        *hidden, last = self._nets[kind].layers
        # Logits need no value of the state.
        last = last[:, :-1] * np.float32(bool(self.numbers["rounds"].item()) * SHARPNESS / MEMBERS)
        tensors = self._scales()
        for i, layer in enumerate([*hidden, last]):
            for m, own in enumerate(layer.swapaxes(1, 2).copy()):
                tensors |= {f"weight_{i}_{m}": own[None, :-1], f"bias_{i}_{m}": own[-1:]}
        return tensors
