"""Ops whose CUDA kernels take types or scales that their CPU kernels do not."""

from typing import Any

import torch

_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm"}


def _widened(arguments: dict[str, Any], dtype: torch.dtype) -> dict[str, Any]:
    return {
        name: value.to(dtype) if isinstance(value, torch.Tensor) and name != "out" else value
        for name, value in arguments.items()
    }


def _scaled(matrix: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """A scale is for all of an axis, for one element of it, or for a block of 128."""
    for axis, size in enumerate(matrix.shape):
        if scales.dim() == 2 and scales.shape[axis] not in (1, size):
            scales = scales.repeat_interleave(128, axis).narrow(axis, 0, size)
    return matrix.float() * scales


def _scaled_product(arguments: dict[str, Any]) -> torch.Tensor:
    a = _scaled(arguments["self"], arguments["scale_a"])
    product = a @ _scaled(arguments["mat2"], arguments["scale_b"])
    if arguments.get("bias") is not None:
        product += arguments["bias"]
    return product.to(arguments.get("out_dtype") or arguments["self"].dtype)


def call_with_gpu_types(op: Any, name: str, arguments: dict[str, Any]) -> Any:
    if name == "_scaled_mm" and "out" not in arguments:
        scales = arguments["scale_a"], arguments["scale_b"]
        if any(one.numel() > 1 and one.dtype == torch.float32 for one in scales):
            return _scaled_product(arguments)
    if name == "histc" and "out" not in arguments and not arguments["self"].is_floating_point():
        return op(**_widened(arguments, torch.float64)).to(arguments["self"].dtype)
    if arguments.get("half_to_float"):
        arguments.update(self=arguments["self"].float(), half_to_float=False)
    if name in _PRODUCTS and arguments.get("out_dtype") is not None:
        wide = arguments.pop("out_dtype")
        return op.overloadpacket(**_widened(arguments, wide))
    if name.endswith("softmax_backward_data") and "grad_input" not in arguments:
        narrow, arguments["input_dtype"] = arguments["input_dtype"], arguments["output"].dtype
        return op(**arguments).to(narrow)
    # A GPU keeps the mean and rstd in f32, and a user's kernel may be handed them.
    if name.startswith("native_layer_norm") and arguments["input"].element_size() == 2:
        narrow = arguments["input"].dtype
        results = op(**_widened(arguments, torch.float32))
        if name.endswith("backward"):
            return tuple(None if result is None else result.to(narrow) for result in results)
        return results[0].to(narrow), *results[1:]
    return op(**arguments)
