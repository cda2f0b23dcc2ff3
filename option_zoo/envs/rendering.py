"""A camera that follows a MuJoCo robot, with or without a display."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import mujoco
import numpy as np

from option_zoo.base import OptionZooError
from option_zoo.base.process import environment

_SIZE = 480
_VIEW = {
    "type": int(mujoco.mjtCamera.mjCAMERA_TRACKING),
    "trackbodyid": 1,
    "distance": 9.0,
    "azimuth": 90.0,
    "elevation": -60.0,
}
ADVICE = (
    "With no display, install EGL (Debian: libegl1 and libgl1-mesa-dri) or OSMesa (libosmesa6), "
    "and set MUJOCO_GL to egl or osmesa."
)


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


@contextmanager
def headless_backend() -> Iterator[None]:
    """Point MUJOCO_GL at EGL if there is no display: MuJoCo's default, GLFW, would abort."""
    unset = not has_display() and os.environ.get("MUJOCO_GL", "glfw").lower() in ("", "glfw")
    with environment(**dict.fromkeys(("MUJOCO_GL", "PYOPENGL_PLATFORM") * unset, "egl")):
        yield


def render_without_display(env: Any) -> None:
    """Gymnasium's MuJoCo tasks pick their backend at the first frame."""
    core = env.unwrapped
    if any(hasattr(core, name) for name in ("mujoco_renderer", "ant_env", "point_env")):
        core.render = headless_backend()(core.render)


@headless_backend()
def open_gl_context() -> Any:
    backend = os.environ.get("MUJOCO_GL", "").lower()
    try:
        module = import_module(f"mujoco.{backend}") if backend in ("egl", "osmesa") else mujoco
        return module.GLContext(_SIZE, _SIZE)
    except Exception as error:  # PyOpenGL fails in many ways when a library is missing.
        raise OptionZooError(f"Cannot render ({error}). {ADVICE}") from error


class Camera:
    """Opens its window or OpenGL context at the first frame."""

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, view: dict[str, float] | None = None
    ) -> None:
        self.model, self.data, self._settings = model, data, _VIEW | (view or {})
        self._window: Any = None
        self._gl: Any = None

    def render(self, mode: str) -> Any:
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(self.model, self.data)
        return self._show() if mode == "human" else self._frame()

    def _show(self) -> None:
        from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

        if not has_display():
            raise OptionZooError(f"There is no display. Use render_mode='rgb_array'. {ADVICE}")
        self._window = self._window or MujocoRenderer(self.model, self.data, self._settings)
        self._window.render("human")

    def _frame(self) -> Any:
        if self._gl is None:
            self._gl = open_gl_context()
            self._gl.make_current()
            self._context = mujoco.MjrContext(self.model, mujoco.mjtFontScale.mjFONTSCALE_100)
            self._scene, self._view = mujoco.MjvScene(self.model, 2000), mujoco.MjvCamera()
            # Software renderers spend most of their time on these two.
            for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
                self._scene.flags[flag] = False
            for name, value in self._settings.items():
                setattr(self._view, name, value)
        self._gl.make_current()
        everything, area = mujoco.mjtCatBit.mjCAT_ALL, mujoco.MjrRect(0, 0, _SIZE, _SIZE)
        mujoco.mjv_updateScene(
            self.model, self.data, mujoco.MjvOption(), None, self._view, everything, self._scene
        )
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(area, self._scene, self._context)
        pixels = np.empty((_SIZE, _SIZE, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, area, self._context)
        return pixels[::-1].copy()

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        if self._gl is not None:
            self._gl.make_current()
            self._context.free()
            self._gl.free()
        self._window = self._gl = None
