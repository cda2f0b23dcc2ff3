"""NAME.c: the graph as emx-onnx-cgen writes it, behind the header's two calls."""

import math
import re
from typing import NamedTuple

import onnx
from emx_onnx_cgen import CodegenError, ShapeInferenceError, UnsupportedOpError
from emx_onnx_cgen.compiler import Compiler, CompilerOptions

from option_zoo.base import OptionZooError
from option_zoo.export.c import tables
from option_zoo.export.c.header import MARK, extras, step_signature
from option_zoo.export.metadata import Metadata

_GRAPH = "run_graph"
# Each of the graph's temporaries is declared on a line of its own.
_TEMPORARY = re.compile(r"(?m)^ +(?:_Alignas\S* )?(\w+) tmp\w+((?:\[\d+\])+);$")
_BYTES = {"bool": 1, "_Bool": 1, "float": 4, "int32_t": 4}  # Any other type takes 8.
_FRAMES = 1024  # Bytes of stack for saved registers, loop counters and calls into libm.
MOST_NODES = 10_000


class Translation(NamedTuple):
    """`tables` are the arguments that follow the graph's own inputs. `stack` is in bytes."""

    code: str
    tables: list[str]
    stack: int


def translate(data: bytes, metadata: Metadata) -> Translation:
    model = onnx.load_model_from_string(data)
    if (count := len(model.graph.node)) > MOST_NODES:
        raise OptionZooError(
            f"This policy takes {count:,} operations a step, and export_c writes {MOST_NODES:,} at "
            "most. Use fewer options, or export_onnx."
        )
    del model.metadata_props[:]
    lifted = {f"table_{name}": values for name, values in tables.lift(model).items()}
    code = _graph(model)
    sizes = [
        _BYTES.get(kind, 8) * math.prod(map(int, re.findall(r"\d+", shape)))
        for kind, shape in _TEMPORARY.findall(code)
    ]
    sizes += [4 * len(metadata.actuators), 4 * metadata.state_size]
    stack = _FRAMES + sum(16 * math.ceil(size / 16) for size in sizes)
    code += "".join(tables.definition(*each) for each in lifted.items())
    return Translation(code, [tables.argument(*each) for each in lifted.items()], stack)


def _graph(model: onnx.ModelProto) -> str:
    # Weights stay in the file, and temporaries on the stack, whatever their size.
    settings = CompilerOptions(
        model_name=_GRAPH, large_weight_threshold=0, large_temp_threshold_bytes=2**40
    )
    try:
        code = Compiler(settings).compile(model)
    except (CodegenError, ShapeInferenceError, UnsupportedOpError) as error:
        raise OptionZooError(f"This policy cannot be written as C: {error}") from error
    code = re.sub(r"(?s)/\*.*?\*/\n?", "", code)
    # Nothing but the two calls is visible outside, so that several controllers can be linked.
    code = re.sub(rf"(?m)^extern const .*\n|^(?:_Bool|bool) {_GRAPH}_load\([^}}]*}}\n", "", code)
    # C99 does not let a pointer to an array gain `const`, but `void *` converts to any pointer.
    code = re.sub(
        r"(?m)^ +node\w+\(.*\);$", lambda call: re.sub(r"\btmp", "(void *)tmp", call[0]), code
    )
    return re.sub(rf"(?m)^(?=const |void {_GRAPH}\()", "static ", code)


def source(name: str, graph: Translation, metadata: Metadata, fingerprint: int) -> str:
    prefix = name.upper()
    sizes = {"obs": "OBS_SIZE", "option_mask": "OPTION_COUNT", "noise": "NOISE_SIZE"}
    given = {x: f"(const float (*)[{prefix}_{sizes[x]}]){x}" for x in ("obs", *extras(metadata))}
    inputs = [
        given.pop("obs"),
        f"(const float (*)[{prefix}_STATE_SIZE])state->values",
        *given.values(),
        *graph.tables,
    ]
    return f"""\
{MARK}, with emx-onnx-cgen. Do not edit it. */
#include "{name}.h"

#if {prefix}_FINGERPRINT != {fingerprint}
#error "{name}.h and {name}.c come from different exports."
#endif
#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || \\
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math would remove the fault checks. Compile this file with -fno-fast-math."
#endif

#include <string.h>
{graph.code}
void {name}_reset({name}_state *state) {{
    memset(state, 0, sizeof *state);
}}

{step_signature(name, metadata)} {{
    float output[1][{prefix}_ACTION_SIZE], next[1][{prefix}_STATE_SIZE];
    float option[1][1], decided[1][1], fault[1][1];
    {_GRAPH}({", ".join(inputs)}, output, next, option, decided, fault);
    memcpy(action, output, sizeof output);
    memcpy(state->values, next, sizeof next);
    if (info) {{
        info->option = (int)option[0][0];
        info->decided = (int)decided[0][0];
        info->fault = (int)fault[0][0];
    }}
    return (int)fault[0][0];
}}
"""
