"""Policies as other libraries make and export them."""

import warnings

import gymnasium as gym
import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from tiny import Scripted
from torch import nn


def box_env(inputs=5, outputs=2, limit=np.inf, length=12):
    spaces = gym.spaces.Box(-3, 3, (inputs,)), gym.spaces.Box(-limit, limit, (outputs,))
    return Scripted(*spaces, length=length)


def mlp(*sizes, activation=nn.ELU, seed=0):
    torch.manual_seed(seed)
    layers = [x for a, b in zip(sizes, sizes[1:]) for x in (nn.Linear(a, b), activation())]  # noqa: B905, RUF007
    return nn.Sequential(*layers[:-1])


def to_onnx(module, example, path, **settings):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, example, str(path), **{"dynamo": False} | settings)
    return path


def graph_file(path, nodes, tensors=None, inputs=None, outputs=("y",), opset=17):
    """`nodes` are (operator, inputs, outputs, attributes), with names between spaces."""
    made = [helper.make_node(k, a.split(), b.split(), **dict(*rest)) for k, a, b, *rest in nodes]
    graph = helper.make_graph(
        made,
        "policy",
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in (inputs or {"x": [1, 5]}).items()
        ],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (tensors or {}).items()],
    )
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)]), path
    )
    return path


class RslRl(nn.Module):
    """As Isaac Lab exports rsl_rl's actor: behind a running normaliser."""

    def __init__(self):
        super().__init__()
        self.actor = mlp(5, 16, 16, 2)
        self.register_buffer("mean", torch.randn(1, 5))
        self.register_buffer("std", torch.rand(1, 5) + 0.1)

    def forward(self, x):
        return self.actor((x - self.mean) / (self.std + 1e-2))


class Remembering(nn.Module):
    """As rsl_rl and legged_gym script a recurrent actor: it overwrites its state."""

    has_cell: torch.jit.Final[bool]

    def __init__(self, layer=nn.LSTM, inputs=5, outputs=2):
        super().__init__()
        self.has_cell = layer is nn.LSTM
        self.actor, self.memory = mlp(6, 8, outputs), layer(inputs, 6, num_layers=2)
        self.register_buffer("state", torch.zeros(2, 2, 1, 6))

    def forward(self, x):
        if self.has_cell:
            x, (hidden, cell) = self.memory(x[None], (self.state[0], self.state[1]))
            self.state[1] = cell
        else:
            x, hidden = self.memory(x[None], self.state[0])
        self.state[0] = hidden
        return self.actor(3 * x[0])


class HandedState(nn.Module):
    """The same network, as they export it to ONNX."""

    def __init__(self, module):
        super().__init__()
        self.actor, self.memory = module.actor, module.memory

    def forward(self, x, hidden, cell=None):
        x, state = self.memory(x[None], hidden if cell is None else (hidden, cell))
        return self.actor(3 * x[0]), *([state] if cell is None else state)


def stand_in_g1(folder):
    """Files with the names and joints of Unitree's: a box on two chains, and an LSTM."""
    parts = "hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll"
    legs = [[f"{side}_{part}_joint" for part in parts] for side in ("left", "right")]
    link = '<body pos="0 0 -.12"><joint name="{}" axis="0 1 0" range="-1 1" armature=".1"/>'
    link += '<geom size=".03" contype="0"/>'
    chains = "".join("".join(map(link.format, leg)) + "</body>" * 6 for leg in legs)
    motors = "".join(f'<motor name="{name}" joint="{name}"/>' for leg in legs for name in leg)
    (folder / "g1_12dof.xml").write_text(
        '<mujoco><compiler angle="radian"/><asset><mesh name="shell" file="absent.stl"/></asset>'
        '<worldbody><body pos="0 0 .8"><freejoint/><geom type="mesh" mesh="shell"/>'
        f'<geom type="box" size=".1 .1 .05" contype="0"/>{chains}</body></worldbody>'
        f"<actuator>{motors}</actuator></mujoco>"
    )
    with warnings.catch_warnings(action="ignore"):
        torch.jit.script(Remembering(inputs=47, outputs=12)).save(folder / "motion.pt")


def isaac_lab(path):
    names = {"input_names": ["obs"], "output_names": ["actions"]}
    return to_onnx(RslRl(), torch.zeros(1, 5), path, opset_version=11, **names)


def playground(path):
    """MuJoCo Playground's: a normaliser, swish layers, and the first half of the outputs."""
    rng = np.random.default_rng(1)
    shapes = {"mean": 5, "gain": 5, "w": (5, 16), "b": 16, "v": (16, 4), "c": 4}
    nodes = [("Sub", "obs mean", "a"), ("Mul", "a gain", "n"), ("Gemm", "n w b", "h")]
    nodes += [("Sigmoid", "h", "s"), ("Mul", "h s", "g"), ("Gemm", "g v c", "o")]
    nodes += [("Split", "o", "loc scale", {"axis": -1}), ("Tanh", "loc", "continuous_actions")]
    tensors = {k: np.float32(rng.normal(0, 0.4, shape)) for k, shape in shapes.items()}
    return graph_file(path, nodes, tensors, {"obs": [1, 5]}, ["continuous_actions"], 11)


class _Guide(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, obs):
        return self.network(obs, deterministic=True)


def guide_ppo(path):
    """Stable-Baselines3's guide exports the whole policy: actions, values and log-probabilities."""
    from stable_baselines3 import PPO

    policy = shaken(PPO("MlpPolicy", box_env(limit=100), seed=0, device="cpu")).policy
    return to_onnx(_Guide(policy), torch.zeros(1, 5), path, opset_version=17, input_names=["input"])


def guide_sac(path):
    from stable_baselines3 import SAC

    actor = SAC("MlpPolicy", box_env(limit=1), seed=0, buffer_size=9, device="cpu").policy.actor
    return to_onnx(_Guide(actor), torch.zeros(1, 5), path, opset_version=17, input_names=["input"])


EXPORTS = {each.__name__: each for each in (isaac_lab, playground, guide_ppo, guide_sac)}


def shaken(model):
    """A new model's actions are all but zero, which any copy would match."""
    with torch.no_grad():
        for tensor in model.policy.parameters():
            tensor += 0.3 * torch.randn_like(tensor) * (tensor.ndim > 1)
    return model


def run_file(path, rows):
    import onnxruntime

    session = onnxruntime.InferenceSession(path.read_bytes())
    name = session.get_inputs()[0].name
    return np.array([session.run(None, {name: np.float32([x])})[0][0] for x in rows])
