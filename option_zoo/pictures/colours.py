"""The colour of each option, in every plot, video and page."""

import colorsys

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_FIRST = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442", "#555555")
_GOLDEN = (3 - 5**0.5) / 2  # Of a turn. Hues that are so far apart never repeat.


def colour(index: int) -> str:
    if index < len(_FIRST):
        return _FIRST[index]
    later = index - len(_FIRST)
    shares = colorsys.hls_to_rgb((0.76 + later * _GOLDEN) % 1, (0.45, 0.3, 0.7)[later % 3], 0.6)
    return "#" + "".join(f"{round(255 * share):02X}" for share in shares)
