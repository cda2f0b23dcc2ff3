"""NAME.c: the graph as emx-onnx-cgen writes it, behind the header's two calls."""

import re

import onnx
from emx_onnx_cgen import CodegenError, ShapeInferenceError, UnsupportedOpError
from emx_onnx_cgen.compiler import Compiler, CompilerOptions

from option_zoo.base import OptionZooError
from option_zoo.export.c.header import MARK, extras, step_signature
from option_zoo.export.metadata import Metadata

_GRAPH = "run_graph"


def _graph(data: bytes) -> str:
    model = onnx.load_model_from_string(data)
    del model.metadata_props[:]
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
    return re.sub(rf"(?m)^(?=const |void {_GRAPH}\()", "static ", code)


def source(name: str, data: bytes, metadata: Metadata, fingerprint: int) -> str:
    prefix = name.upper()
    sizes = {"obs": "OBS_SIZE", "option_mask": "OPTION_COUNT", "noise": "NOISE_SIZE"}
    given = {x: f"(const float (*)[{prefix}_{sizes[x]}]){x}" for x in ("obs", *extras(metadata))}
    inputs = [
        given.pop("obs"),
        f"(const float (*)[{prefix}_STATE_SIZE])state->values",
        *given.values(),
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
{_graph(data)}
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
