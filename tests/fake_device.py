"""A second device for machines with no GPU. It computes on the CPU, but keeps a GPU's rules."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("lazy")


def _there(x):
    return getattr(x, "on_device", False)


class FakeDevice(TorchFunctionMode):
    """Tensors on `DEVICE` cannot become NumPy arrays, nor meet CPU tensors other than scalars."""

    calls = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        member = getattr(getattr(function, "__self__", None), "__name__", None)
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        there = any(map(_there, tensors))
        self.calls += there
        if member == "device" and there:
            return DEVICE
        if name in ("numpy", "__array__") and there:
            raise TypeError("A tensor on the device was read as NumPy.")
        if name == "to":
            target = [
                x
                for x in (*args[1:], kwargs.get("device"))
                if isinstance(x, str | torch.device | torch.Tensor)
            ]
            there = (
                any(_there(x) or (not torch.is_tensor(x) and x == DEVICE) for x in target)
                if target
                else there
            )
            args = ["cpu" if x is not args[0] and isinstance(x, torch.device) else x for x in args]
            kwargs["copy"] = kwargs.get("copy") or there != _there(args[0])
        elif name == "cpu":
            return function(*args).clone()
        elif name in ("copy_", "__set__"):
            there = _there(args[member == "data"])
            args[0].on_device = there
        elif name in ("__getitem__", "__setitem__"):  # Indices may lie on the CPU.
            self._check(name, [args[0], *args[2:]], there)
        elif name not in ("_has_compatible_shallow_copy_type", "backward", "grad"):
            self._check(name, tensors, there)
        if kwargs.get("device") is not None:
            there, kwargs["device"] = kwargs["device"] == DEVICE, "cpu"
        result = function(*args, **kwargs)
        for each in tree_leaves(result) if there else ():
            if isinstance(each, torch.Tensor):
                each.on_device = True
        return result

    def _check(self, name, values, there):
        if there and any(torch.is_tensor(x) and x.dim() and not _there(x) for x in values):
            raise RuntimeError(f"{name} mixes tensors on the device with tensors on the CPU.")
