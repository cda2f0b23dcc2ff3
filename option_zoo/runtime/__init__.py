"""Acting, in NumPy: every kind of part, and the call-and-return step. Nothing here uses torch.

Importing a kind's module registers it, so a new one is a file and a name in the line below.
"""

from option_zoo.runtime import (  # noqa: F401
    bank,
    bearing,
    choosers,
    ensemble,
    features,
    floor_map,
    geometry,
    heads,
    interpolation,
    networks,
    places,
    poses,
    proprioception,
    recall,
    repeated,
    scene,
    shared,
    terminations,
    terrain,
    wired,
)
