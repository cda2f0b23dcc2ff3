"""2,000 seeded mutations of ONNX policies, in 2 GB of memory.

Each must be refused with OptionZooError, or act as unoptimised onnxruntime does on inputs that
the importer's own check has not seen. Half have damaged bytes, and half a damaged graph.
"""

import argparse
import random
import resource
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import torch
from stable_baselines3 import PPO, SAC
from torch import nn

import option_zoo
from option_zoo.hardware.session import open_session
from option_zoo.importers.onnx_operators import OPERATORS

NUMBERS = (-(2**62), -7, -1, 0, 1, 2, 3, 5, 99_999, 10**6, 2**31, 2**62)
FLOATS = (0, -1, 1e-45, 1e-20, 3e38, np.inf, np.nan)


class Robot(gym.Env):
    """Five sensors and two motors with no limits, so that no action is clipped."""

    observation_space = gym.spaces.Box(-3, 3, (5,))
    action_space = gym.spaces.Box(-np.inf, np.inf, (2,))


class Traced(nn.Module):
    def __init__(self, network, call):
        super().__init__()
        self.network, self.call = network, call

    def forward(self, obs):
        return self.call(self.network, obs)


def sound_files(path):
    """Policies in the shapes and opsets of rsl_rl, MuJoCo Playground and Stable-Baselines3."""
    torch.manual_seed(0)
    mean, std = torch.randn(5), torch.rand(5) + 0.1
    elu = nn.Sequential(nn.Linear(5, 16), nn.ELU(), nn.Linear(16, 16), nn.ELU(), nn.Linear(16, 2))
    swish = nn.Sequential(nn.Linear(5, 16), nn.SiLU(), nn.Linear(16, 4))
    bounded = Robot()
    bounded.action_space = gym.spaces.Box(-1, 1, (2,))
    ppo = PPO("MlpPolicy", bounded, seed=0, device="cpu").policy
    nn.init.normal_(ppo.action_net.weight, std=0.3)  # A new one's actions are all but zero.
    sac = SAC("MlpPolicy", bounded, seed=0, buffer_size=9, device="cpu").policy.actor
    for network, call, opset in (
        (elu, lambda net, obs: net((obs - mean) / std), 11),
        (swish, lambda net, obs: net((obs - mean) / std).split(2, -1)[0].tanh(), 11),
        (ppo, lambda net, obs: net(obs, deterministic=True), 17),
        (sac, lambda net, obs: net(obs, deterministic=True), 17),
    ):
        with warnings.catch_warnings(action="ignore"):
            example = torch.zeros(1, 5)
            torch.onnx.export(
                Traced(network, call), example, path, dynamo=False, opset_version=opset
            )
        yield path.read_bytes()


def damaged_bytes(data, rng):
    at, size = rng.randrange(len(data)), rng.choice((1, 1, 1, 4, 60))
    if rng.random() < 0.7:  # The graph lies before and after the weights.
        at = rng.randrange(-300, 900) % len(data)
    middle = rng.choice((rng.randbytes(size),) * 4 + (b"", data[at : at + size] * 2, None))
    return data[:at] if middle is None else data[:at] + middle + data[at + size :]


def damaged_graph(data, rng):
    model = onnx.load_model_from_string(data)
    graph = model.graph
    node, tensor = rng.choice(graph.node), rng.choice(graph.initializer)
    names = [x for each in graph.node for x in (*each.input, *each.output)]
    match rng.randrange(10):
        case 0 | 1:
            node.op_type = rng.choice([*OPERATORS, "Loop", "Tile", "NonZero"])
            del node.attribute[: rng.randrange(4)]
        case 2:
            node.input[:] = rng.choices(names, k=rng.choice((len(node.input),) * 3 + (0, 1, 900)))
        case 3:
            graph.node.remove(node)
        case 4:
            name = rng.choice(("axis", "transA", "transB", "alpha", "beta"))
            value = float(rng.choice(FLOATS)) if name in ("alpha", "beta") else rng.choice(NUMBERS)
            kept = [each for each in node.attribute if each.name != name]
            del node.attribute[:]
            node.attribute.extend([*kept, onnx.helper.make_attribute(name, value)])
        case 5:
            tensor.dims[:] = rng.choices(NUMBERS, k=rng.randrange(4))
        case 6:
            tensor.data_type = rng.randrange(25)
        case 7:
            values = onnx.numpy_helper.to_array(tensor).copy()
            values.flat[rng.randrange(values.size)] = rng.choice(FLOATS)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        case 8:
            rng.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = rng.choice(NUMBERS)
        case 9:
            model.opset_import[0].version = rng.randrange(30)
    return model.SerializeToString()


def actions_of(model, rows):
    session = open_session(model.SerializeToString(), foreign=True)
    first = session.get_inputs()[0]
    shape = [1] * (len(first.shape) - 1) + [-1]
    return np.array([session.run(None, {first.name: x.reshape(shape)})[0].ravel() for x in rows])


def outcome(path, rows):
    began = time.perf_counter()
    try:
        options = option_zoo.from_policies({"it": path}, Robot(), progress=False)
    except option_zoo.OptionZooError:
        return "refused", time.perf_counter() - began
    seconds, model = time.perf_counter() - began, onnx.load(path)
    try:
        theirs = actions_of(model, rows)
    except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument:
        # Damage to a critic, which shares the file, does not matter.
        ends = [model.graph.input[0].name], [model.graph.output[0].name]
        theirs = actions_of(onnx.utils.Extractor(model).extract_model(*ends), rows)
    ours = options.action_distribution(rows).mean[:, 0].numpy()
    close = abs(ours - theirs) <= 1e-4 * abs(theirs).max(1, keepdims=True).clip(1)
    return "faithful" if close.all() else "UNFAITHFUL", seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="40 mutations")
    count = 40 if parser.parse_args().smoke else 2000
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    torch.set_num_threads(1)
    onnxruntime.set_default_logger_severity(4)
    rows = np.float32(np.random.default_rng(99).normal(size=(8, 5)))
    counts, slowest = Counter(), 0.0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "policy.onnx"
        files = list(sound_files(path))
        for data in files:  # This also leaves the imports out of the times.
            path.write_bytes(data)
            assert outcome(path, rows)[0] == "faithful"
        for seed in range(count):
            rng = random.Random(seed)
            path.write_bytes((damaged_bytes, damaged_graph)[seed % 2](rng.choice(files), rng))
            try:
                kind, seconds = outcome(path, rows)
            except Exception as error:
                kind, seconds = f"CRASHED with {error!r:.150}", 0
            if kind not in ("faithful", "refused"):
                print(seed, kind)
            counts[kind], slowest = counts[kind] + 1, max(slowest, seconds)
    print(f"{dict(counts)}; the slowest took {slowest:.2f} s")
    sys.exit(counts["faithful"] + counts["refused"] < count)


if __name__ == "__main__":
    main()
