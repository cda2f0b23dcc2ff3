"""`option_zoo/FetchBlocks-v0`: the Fetch arm, and two blocks to put in their places."""

from typing import Any

from gymnasium.vector import AutoresetMode

from option_zoo.envs.blocks.layouts import spots
from option_zoo.envs.blocks.table import Blocks
from option_zoo.envs.single import OneRobot

__all__ = ["Blocks", "blocks", "spots"]


def blocks(render_mode: str | None = None, **kwargs: Any) -> OneRobot:
    """Gymnasium adds the time limit."""
    batch = Blocks(1, **kwargs, max_episode_steps=2**62, autoreset_mode=AutoresetMode.DISABLED)
    return OneRobot(batch, render_mode)


blocks.metadata = OneRobot.metadata  # type: ignore[attr-defined]
