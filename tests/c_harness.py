"""Running an exported C controller as a user's program would, under the sanitisers."""

import subprocess
import sys

import numpy as np

from option_zoo.export.c.compiled import find_compiler
from option_zoo.export.c.header import extras
from option_zoo.export.check import plausible_observations
from option_zoo.export.controller import Controller

STRICT = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
SANITISED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"] * (
    sys.platform == "linux"
)
MAIN = """
#include <stdio.h>
#include "robot.h"
int main(void) {
    float obs[ROBOT_OBS_SIZE], option_mask[ROBOT_OPTION_COUNT], noise[ROBOT_NOISE_SIZE + 1];
    float out[ROBOT_ACTION_SIZE + 3];
    robot_state state;
    robot_info info;
    FILE *in = fopen("in.bin", "rb"), *results = fopen("out.bin", "wb");
    robot_reset(&state);
    while (fread(obs, sizeof obs, 1, in) && fread(option_mask, sizeof option_mask, 1, in)
           && fread(noise, sizeof noise, 1, in)) {
        robot_state spare = state;
        robot_step(&spare, obs, EXTRAS out, NULL);
        out[ROBOT_ACTION_SIZE + 2] = (float)robot_step(&state, obs, EXTRAS out, &info);
        out[ROBOT_ACTION_SIZE] = (float)info.option;
        out[ROBOT_ACTION_SIZE + 1] = (float)info.decided;
        fwrite(out, sizeof out, 1, results);
    }
    return fclose(in) || fclose(results);
}
"""


def build(folder, *arguments):
    return subprocess.run(
        [find_compiler(), *arguments, "-lm"], cwd=folder, capture_output=True, text=True
    )


def largest_difference(policy, folder, steps=1000, observations=None, **settings):
    """Between C and onnxruntime, over inputs of which a few are faults."""
    policy.export_c(folder / "robot.c", **settings)
    policy.export_onnx(folder / "robot.onnx", **settings)
    controller, rng = Controller.open(folder / "robot.onnx"), np.random.default_rng(0)
    metadata, state, inputs, wanted = controller.metadata, controller.initial_state(), [], []
    if observations is None:
        observations = np.vstack(
            [
                plausible_observations(policy.hierarchy, metadata, rng)
                for _ in range(steps // 80 + 1)
            ]
        )
    for obs in observations[:steps, None, metadata.source_columns]:
        obs[0, 0] = rng.choice([obs[0, 0], np.nan, np.inf], p=[0.98, 0.01, 0.01])
        mask, noise = rng.random(len(metadata.option_names)) < 0.9, controller.draw_noise(rng)
        out = controller.step(obs, state, noise, mask)
        state = out.next_state
        inputs.append(np.r_[obs[0], mask, noise[0], 0])
        wanted.append(np.hstack([out.action, *out[2:]])[0])
    np.float32(inputs).tofile(folder / "in.bin")
    (folder / "main.c").write_text(
        MAIN.replace("EXTRAS", "".join(f"{x}, " for x in extras(metadata)))
    )
    built = build(folder, *STRICT, *SANITISED, "main.c", "robot.c", "-o", "main")
    assert built.returncode == 0, built.stderr
    subprocess.run([folder / "main"], cwd=folder, check=True)
    found = np.fromfile(folder / "out.bin", np.float32).reshape(np.shape(wanted))
    assert 0 < found[:, -1].mean() < 0.5
    return abs(found - wanted).max()
