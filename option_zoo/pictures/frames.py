"""An environment's own picture of itself."""

from typing import Any

import gymnasium as gym
import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.envs.rendering import ADVICE, headless_backend


@headless_backend()
def frame_of(env: gym.Env[Any, Any]) -> Array:
    try:
        frame = env.render()
    except OptionZooError:
        raise
    except Exception as error:  # Each renderer has its own ways to fail.
        raise OptionZooError(f"Cannot render ({error}). {ADVICE}") from error
    if not isinstance(frame, np.ndarray):
        raise OptionZooError("The environment draws no frames: it needs render_mode='rgb_array'.")
    return frame
