"""Acting, in NumPy: every kind of part, and the call-and-return step. Nothing here uses torch.

Importing a kind's module registers it, so a new one is a file and a name in the line below.
"""

from option_zoo.runtime import (  # noqa: F401
    bank,
    bearing,
    choosers,
    detour,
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
    repertoire,
    restrictions,
    scene,
    shared,
    surroundings,
    terminations,
    terrain,
    wired,
)
