"""From a laser scan to the `ranges` that a file reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from option_zoo.base import Array

LEAST_ANGLE, LEAST_WIDTH = np.radians(2), 0.03  # Within which a beam, or its end, is on a ray.


@dataclass(frozen=True)
class Rays:
    """They start at the body's centre. `scanner` is the x, y and heading of the scanner there."""

    angles: Array
    length: float
    scanner: Array | None = None

    def measure(self, scan: Any) -> Array | None:
        """None if no valid beam runs along some ray. As in ROS, +inf is clear and −inf too near."""
        x, y, heading = (0, 0, 0) if self.scanner is None else self.scanner
        if not np.isfinite([scan.angle_min, scan.angle_increment, scan.range_min]).all():
            return None
        ranges = np.array(scan.ranges, float)
        beams = heading + scan.angle_min + scan.angle_increment * np.arange(len(ranges))
        ranges[ranges == -np.inf] = scan.range_min
        valid = ranges >= scan.range_min
        beams, ranges = beams[valid], ranges[valid]
        spacing = abs(scan.angle_increment)
        along_ray = np.cos(beams - self.angles[:, None]) >= np.cos(max(LEAST_ANGLE, spacing))
        if not along_ray.any(1).all():
            return None
        hit = ranges < scan.range_max
        ends = complex(x, y) + ranges[hit] * np.exp(1j * beams[hit])
        seen = ends * np.exp(-1j * self.angles[:, None])  # In each ray's frame.
        on_ray = (seen.real > 0) & (
            abs(seen.imag) <= np.maximum(LEAST_WIDTH, ranges[hit] * spacing)
        )
        return np.where(on_ray, seen.real, np.inf).min(1, initial=self.length)
