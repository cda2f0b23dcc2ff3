"""Watching a policy, in a window or as an MP4 or GIF, with the active option shown."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from option_zoo.base import Array, OptionZooError, suggest, whole_number
from option_zoo.base.seeds import evaluation_generator
from option_zoo.envs.robotics import overlook_maze
from option_zoo.pictures.colours import colour
from option_zoo.pictures.figures import check_output
from option_zoo.pictures.frames import frame_of
from option_zoo.policy import Policy
from option_zoo.rollout.binding import bind
from option_zoo.rollout.evaluation import Evaluation, evaluate
from option_zoo.rollout.fitting import Accepted
from option_zoo.runtime.actor import Actor, always
from option_zoo.storage.atomic import write_file

Screen = Callable[[Image.Image], None]
MOST_FRAMES_A_SECOND = 25


class WindowClosed(Exception):
    pass


def play(
    policy: Policy,
    env: gym.Env[Any, Any],
    out: Path | None,
    *,
    option: str | None = None,
    episodes: int = 1,
    seed: int = 0,
    deterministic: bool = False,
    max_episode_steps: int | None = None,
    speed: float = 1.0,
    width: int = 480,
    accepted: Accepted | None = None,
) -> Evaluation:
    """`env` renders "rgb_array". `option`, a name or a number, runs that one alone."""
    config, hierarchy, *_ = bind(policy.config, policy.hierarchy, env, accepted=accepted)
    names, width = policy.option_names, whole_number("width", width, 64, 4096) // 2 * 2
    choices = {**{str(i): i for i in range(len(names))}, **{n: i for i, n in enumerate(names)}}
    if option is not None and option not in choices:
        raise OptionZooError(f"There is no option {option!r}. {suggest(option, choices)}")
    if not 0.05 <= speed <= 1000:
        raise OptionZooError(f"speed must lie between 0.05 and 1000, not {speed}.")
    rate = speed / (config.robot.control_period or 1 / env.metadata.get("render_fps", 10))
    stride = int(np.ceil(rate / MOST_FRAMES_A_SECOND))
    overlook_maze(env)

    class Filmed(Actor):
        steps = 0

        def act(self, obs: Array, option: Array) -> Array:
            if self.steps % stride == 0:
                show(_labelled(frame_of(env), width, names[option[0]], colour(option[0])))
            self.steps += 1
            return super().act(obs, option)

    rng = None if deterministic else evaluation_generator(seed)
    actor = Filmed(hierarchy, rng, steer=None if option is None else always(choices[option]))
    with _screen(out, rate / stride) as show:
        return evaluate(actor, env, episodes, seed, 1, max_episode_steps)


def _labelled(frame: Array, width: int, name: str, fill: str) -> Image.Image:
    height, bar = round(frame.shape[0] * width / frame.shape[1] / 2) * 2, width // 24 * 2
    image = Image.new("RGB", (width, height + bar), fill)
    image.paste(Image.fromarray(frame).resize((width, height), Image.Resampling.BOX), (0, bar))
    font = ImageFont.load_default(bar * 0.7)
    ImageDraw.Draw(image).text((width / 2, bar / 2), name, ink_on(fill), font, anchor="mm")
    return image


def ink_on(fill: str) -> str:
    """Black or white, whichever has the higher contrast by WCAG 2. That is 4.5 to 1 at least."""
    shares = np.array(ImageColor.getrgb(fill)[:3]) / 255
    linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
    luminance = linear @ (0.2126, 0.7152, 0.0722)
    return "black" if (luminance + 0.05) / 0.05 > 1.05 / (luminance + 0.05) else "white"


def _screen(out: Path | None, fps: float) -> Any:
    if out is None:
        return _window(fps)
    path = check_output(out, (".mp4", ".gif"))
    return _gif(path, fps) if path.suffix.lower() == ".gif" else _mp4(path, fps)


@contextmanager
def _gif(path: Path, fps: float) -> Iterator[Screen]:
    frames: list[Image.Image] = []
    yield lambda image: frames.append(image.quantize(32, dither=Image.Dither.NONE))
    data = io.BytesIO()
    frames[0].save(
        data, "GIF", save_all=True, append_images=frames[1:], duration=1000 / fps, loop=0
    )
    write_file(path, data.getvalue())


@contextmanager
def _mp4(path: Path, fps: float) -> Iterator[Screen]:
    import imageio.v3 as imageio

    data = io.BytesIO()
    with imageio.imopen(data, "w", plugin="pyav", extension=".mp4") as video:
        video.init_video_stream("libx264", fps=fps, pixel_format="yuv420p")
        yield lambda image: video.write_frame(np.asarray(image))
    write_file(path, data.getvalue())


@contextmanager
def _window(fps: float) -> Iterator[Screen]:
    from matplotlib import pyplot

    figure = pyplot.figure("option-zoo", (5, 5.4))
    axes, due = figure.add_axes((0, 0, 1, 1)), time.monotonic()
    axes.set_axis_off()

    def show(image: Image.Image) -> None:
        nonlocal due
        if not pyplot.fignum_exists(figure.number):
            raise WindowClosed
        axes.images[0].set_data(np.asarray(image)) if axes.images else axes.imshow(image)
        due = max(due + 1 / fps, time.monotonic() + 1e-3)
        pyplot.pause(max(due - time.monotonic(), 1e-3))

    try:
        yield show
    finally:
        pyplot.close(figure)
