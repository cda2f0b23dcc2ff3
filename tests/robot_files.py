"""Controller files for the tests of `run`."""

import json
from functools import cache

import numpy as np
import onnx
import onnx.parser

import option_zoo

# With x for the quaternion's second value, it runs option 2 past about 30° of roll, else option 1
# if that is allowed, else option 0. An action is the rest pose, plus 0.1 × the option's number,
# plus a tenth of the command in the first three. It faults if the gyro's first value is past 50.
TOY = """<ir_version: 8, opset_import: ["" : 17]>
toy (float[1, 39] obs, float[1, 1] state, float[1, 3] option_mask)
    => (float[1, 12] action, float[1, 1] next_state, float[1, 1] option, float[1, 1] decided,
        float[1, 1] fault)
    <int64[1] x = {33}, int64[1] gyro = {4}, int64[1] second = {1}, float quarter = {0.26},
     float fast = {50}, float two = {2}, float tenth = {0.1}> {
    lean = Gather <axis = 1> (obs, x)
    down = Greater(lean, quarter)
    upright = Gather <axis = 1> (option_mask, second)
    option = Where(down, two, upright)
    shift = Mul(option, tenth)
    pose = Add(rest, shift)
    steering = MatMul(obs, command)
    action = Add(pose, steering)
    next_state = Identity(state)
    decided = Cast <to = 1> (down)
    spin = Gather <axis = 1> (obs, gyro)
    spinning = Greater(spin, fast)
    fault = Cast <to = 1> (spinning)
}"""
RANGES = {"field": "command", "low": [-1, -0.5, None], "high": [1.5, 0.5, None]}


@cache
def planned():
    return option_zoo.load("go2-famp-7opt@v2").plan(option_zoo.make_env("option_zoo/Go2-v0"))


def described(source):
    return {each.key: each.value for each in onnx.load(source).metadata_props}


def rewritten(source, path, **changes):
    """Each change is a key's new value, or a function that changes it in place."""
    model, properties = onnx.load(source), described(source)
    for key, change in changes.items():
        value = change
        if callable(change):
            change(value := json.loads(properties[key]))
        properties[key] = json.dumps(value)
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, path)
    return path


def toy(go2, path, gets_up):
    """With the fields of that Go2's file, and then `command`."""
    model, properties = onnx.parser.parse_model(TOY), described(go2)
    rest = [each["neutral"] for each in json.loads(properties["actuators"])]
    tensors = {"rest": rest, "command": np.eye(39, 12, -36) / 10}
    for name, value in tensors.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(value), name))
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, path)
    return rewritten(
        path,
        path,
        fields=lambda fields: fields.append({"name": "command", "size": 3, "read": True}),
        option_names=["stand", "drive", "roll"],
        postures={"fallen": {"tilt": [0.5, 3.14], "options": ["roll"]}} if gets_up else {},
        commands={"drive": RANGES},
        state_size=1,
        option_mask=True,
    )
