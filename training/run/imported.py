"""A recipe's `[model]`, where the sub-policies are imported ones that training leaves alone."""

from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.runtime.spec.architecture import Architecture


def around(layout: Architecture, model: Any) -> Any:
    """The recipe may choose the terminations and the high-level policy, or leave them to us."""
    if not isinstance(model, dict) or not isinstance(own := model.get("fields", {}), dict):
        return model  # Parsing says what is wrong.
    data = layout.model_dump(mode="json")
    fields = data["observation"]["fields"]
    for name in fields.keys() & own.keys():
        if not isinstance(own[name], dict) or {"key": "", "start": 0} | own[name] != fields[name]:
            raise OptionZooError(
                f"The imported options have their own field {name!r}, {fields[name]}. Give the "
                "recipe's another name, or import them for this environment."
            )
    learned = layout.termination.network is not None
    ending = {"kind": "mlp", "hidden": [32], "inputs": data["high_level"]["inputs"]}
    usual = {
        "termination": data["termination"] if learned else ending,
        "high_level": data["high_level"],
        "initial_termination": min(1 / (layout.termination.duration or 10), 0.9),
    }
    fixed = {"options": layout.count, "fields": fields | own}
    return usual | model | fixed | {key: data[key] for key in ("option_names", "sub_policy")}
