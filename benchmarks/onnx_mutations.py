"""2,000 seeded mutations of ONNX policies, in 2 GB of memory.

Each must be refused with OptionZooError, or act as unoptimised onnxruntime does on inputs that
the importer's own check has not seen. Half have damaged bytes, and half a damaged graph.
"""

import random
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

import option_zoo
from option_zoo.hardware.session import open_session
from option_zoo.importers.onnx_operators import OPERATORS

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from foreign import EXPORTS, box_env

NUMBERS = (-(2**62), -7, -1, 0, 1, 2, 3, 5, 99_999, 10**6, 2**31, 2**62)
FLOATS = (0, -1, 1e-45, 1e-20, 3e38, np.inf, np.nan)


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
        options = option_zoo.from_policies({"it": path}, box_env())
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
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    torch.set_num_threads(1)
    onnxruntime.set_default_logger_severity(4)
    counts, slowest, rows = (
        Counter(),
        0.0,
        np.float32(np.random.default_rng(99).normal(size=(8, 5))),
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "policy.onnx"
        files = [make(path).read_bytes() for make in EXPORTS.values()]
        outcome(path, rows)  # Leaves the imports out.
        for seed in range(2000):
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


if __name__ == "__main__":
    main()
