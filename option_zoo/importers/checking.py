"""Running a program beside its source, before it is accepted."""

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.converting import Conversion, largest_shift
from option_zoo.importers.framing import Framing
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.program import Program, compiled
from option_zoo.runtime.spec.ops import Function
from option_zoo.runtime.tracing import Tensors

TOLERANCE, STEPS = 1e-4, 16
# Each sequence has one spread round the usual values. With None, it covers the whole space.
SPREADS = (0.1, 1, 3, None, 30)
USUAL = 3  # Up to this spread, the source's own actions must be finite.
WIDEST_RANGE = 1e6  # A space's limits that are further apart say nothing of its values.
LARGEST_SHIFT = 1e5  # Values of this size move in steps of about 0.01 in float32.


def verify(conversion: Conversion, program: Program, tensors: Tensors) -> None:
    """Rounding can break a near tie between choices, so a source with any has three tries."""
    run, origin = compiled(NUMPY, program, tensors), conversion.origin
    tries = 3 if conversion.computation.state or conversion.action.choices else 1
    rng = np.random.default_rng(0)
    for spread in SPREADS:
        for _ in range(tries):
            rows = _sequence(conversion.framing, spread, rng)
            error, double = _difference(
                conversion, run, rows, spread is not None and spread <= USUAL
            )
            if error <= TOLERANCE:
                break
        if error > TOLERANCE:
            raise OptionZooError(
                f"our copy of {origin} differs from it by {error:.2g}, so it was not accepted. It "
                "may be random, keep state outside its buffers, or need float64, not our float32."
            )
        if double and largest_shift(program, tensors) > LARGEST_SHIFT:
            raise OptionZooError(
                f"{origin} works in float64, on values too large for our float32. Observe them "
                "from a nearby origin or, if rounding does no harm, convert it to float32."
            )


def _sequence(framing: Framing, spread: float | None, rng: np.random.Generator) -> Array:
    """[STEPS, given], as precise as the environment's observations."""
    parts = []
    for term, (usual, unit) in zip(framing.terms, framing.usual(), strict=True):
        if term.fed_back:
            continue
        low, high = term.span
        centre, size = np.zeros(term.size), np.ones(term.size)
        centre[term.indices], size[term.indices] = usual, unit
        bounded, shape = high - low <= WIDEST_RANGE, (STEPS, term.frames, term.size)
        outside = bounded & ((centre < low) | (centre > high))
        centre = np.where(outside, low / 2 + high / 2, centre.clip(low, high))
        values = centre + size * (spread or 10) * rng.standard_normal(shape)
        if spread is None:  # A tenth of them lie at each end.
            values = np.where(
                bounded, low + (high - low) * rng.uniform(-1 / 8, 9 / 8, shape), values
            )
        values = values.clip(low, high).astype(term.dtype)
        if term.one_hot:
            values = rng.integers(term.size, size=(*shape[:2], 1)) == np.arange(term.size)
        parts.append(values[:, 0] if term.chosen else values[..., term.indices].reshape(STEPS, -1))
    steps = [np.arange(STEPS)[:, None]] * framing.from_zeros
    return np.hstack(parts + steps).astype(float)


def _episode(run: Function, rows: Array, conversion: Conversion) -> tuple[Array, Array]:
    """The program's input and its outputs at each step, in the precision of `rows`."""
    state, inputs, outputs = np.zeros(conversion.state, rows.dtype), [], []
    for row in rows:
        inputs.append(np.r_[row, state])
        output, state = np.split(run(inputs[-1][None])[0], [conversion.action.size])
        outputs.append(output)
    return np.array(inputs), np.array(outputs)


def _difference(
    conversion: Conversion, run: Function, rows: Array, usual: bool
) -> tuple[float, bool]:
    """The largest, as a share of the outputs' size; and whether the source works in float64.

    Two float32 results may differ by as much as float32's own rounding changes ours.
    """
    rounded = rows.astype(np.float32)
    inputs, found = _episode(run, rounded, conversion)
    inputs = np.hstack([rows, inputs[:, rows.shape[1] :]])
    wanted = conversion.computation.run(conversion.network_input(NUMPY, inputs)[0])
    finite, double = np.isfinite(wanted).all(1), wanted.dtype == np.float64
    if usual and not finite.all():
        raise OptionZooError(f"{conversion.origin} gives actions that are not finite.")
    if conversion.action.choices and wanted.shape[1] == 1:
        return float((found.argmax(1) != wanted[:, 0]).any()), False
    wanted = conversion.joints.in_actions(wanted) if conversion.joints.stated else wanted
    if found.shape != wanted.shape:
        return np.inf, False
    sizes = abs(wanted).max(1, keepdims=True).clip(1)
    wanted = wanted.clip(*conversion.ends)
    error = np.nan_to_num(abs(found - wanted) / sizes, nan=np.inf)[finite].max(initial=0)
    if error > TOLERANCE and not double:
        exact = _episode(run, rounded.astype(float), conversion)[1]
        error -= 4 * np.nan_to_num(abs(found - exact) / sizes, posinf=0)[finite].max()
    return float(error), double
