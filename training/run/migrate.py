"""Snapshots of version 1, in which each trainer's critic had names and shapes of its own."""

import re

from torch import Tensor

from option_zoo.runtime.hierarchy import part_of

# Old and new names. The parameters come first, in the order in which Adam numbered them.
_JOINT = {
    "weight_1": "weights.0",
    "bias_1": "biases.0",
    "weight_2": "weights.1",
    "bias_2": "biases.1",
}
_FIRST = ("weight_0", "bias_0", "mean", "std")
_MOC = {name: f"state.{name}" for name in _FIRST} | _JOINT
_JOINT |= {
    f"{a}.{x}": f"{b}.{x}" for a, b in (("shared", "state"), ("own", "tasks")) for x in _FIRST
}
_FLAT = {
    f"{2 * i}.{a}": f"{b}.{i}"
    for i in range(3)
    for a, b in (("weight", "weights"), ("bias", "biases"))
}
_CRITICS = {"moc": ("own.0", _MOC)} | dict.fromkeys(("warm_start", "mlsh"), ("own.1", _JOINT))
_CRITICS |= dict.fromkeys(("ppo", "rl2"), ("own.0.critic", _FLAT))


def from_version_1(kind: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    if kind not in _CRITICS:
        return state
    (prefix, names), new = _CRITICS[kind], {}
    own = [k for k in names if f"{prefix}.{k}" in state and not k.endswith(("mean", "std"))]
    parts = ["state", "tasks", "weights", "biases"]
    order = sorted(own, key=lambda name: parts.index(names[name].split(".")[0]))
    # The critic's parameters are Adam's last.
    first = max((int(k.split(".")[0]) for k in part_of(state, "adam")), default=0) + 1 - len(own)
    for key, value in state.items():
        name = ""
        if (adam := re.fullmatch(r"adam\.(\d+)\.(.*)", key)) and int(adam[1]) >= first:
            name = own[int(adam[1]) - first]
            key = f"adam.{first + order.index(name)}.{adam[2]}"
        elif (held := re.fullmatch(rf"({prefix}|kept\.\d+\.critic)\.(.*)", key)) and held[
            2
        ] in names:
            key = f"{held[1]}.{names[name := held[2]]}"
        if value.dim() and names.get(name, "").startswith(("weights", "biases")):
            value = value[0] if kind == "moc" else value.t().contiguous()
        new[key] = value
    return new
