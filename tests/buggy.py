"""A user's driver, for `--robot buggy:Buggy`."""

import numpy as np

from option_zoo.hardware.go2.driver import Go2


class Buggy(Go2):
    def read(self):
        reading = super().read()
        if np.isnan(reading.fields["joint_velocities"]).any():
            raise ZeroDivisionError("a bug in the driver")
        return reading
