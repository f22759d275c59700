"""A torch tensor that answers to NumPy's operators and functions, so that code on arrays runs on a device as it is.

NumPy operands are sent to the device. What has no match below is worked out on the host, from copies.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from drivesim.compute import gpu

_RENAMED = {"equal": "eq", "invert": "bitwise_not", "power": "pow", "rint": "round"}


@cache
def _dtype(kind: Any) -> torch.dtype:
    """GPUs are slow at doubles, and torch does little with uint16."""
    name = np.dtype(kind).name
    return getattr(torch, {"float64": "float32", "uint16": "int32"}.get(name, name))


def upload(array: Any, device: Any) -> Tensor:
    array = np.asarray(array)
    kind = torch.empty(0, dtype=_dtype(array.dtype)).numpy().dtype if array.dtype != np.float32 else array.dtype
    # From memory that is not pinned, CUDA has taken its own copy by the time that this returns.
    return torch.from_numpy(np.require(array, kind, ("C", "W"))).to(device, non_blocking=True, copy=True)


def download(tensor: Tensor) -> np.ndarray:
    """Every copy to the host passes through here."""
    return tensor.to("cpu", copy=True).numpy()


def empty(shape: tuple[int, ...], dtype: Any = np.float32) -> gpu.Array:
    return DeviceArray(torch.empty(shape, dtype=_dtype(dtype), device=gpu.current()))


@lru_cache(maxsize=256, typed=True)
def _scalar(number: float, device: torch.device) -> Tensor:
    return torch.full((), number, dtype=torch.float32 if isinstance(number, float) else None, device=device)


# Each takes `t`, which makes a tensor of any operand, and then NumPy's arguments.
_FUNCTIONS: dict[Any, Callable[..., Tensor]] = {
    # torch.bincount would wait for the highest bin, which has to be below `minlength` here.
    np.bincount: lambda t, bins, weights, minlength: t(weights).new_zeros(minlength).index_add_(0, t(bins), t(weights)),
    np.clip: lambda t, a, low, high: torch.minimum(torch.maximum(t(a), t(low)), t(high)),
    np.concatenate: lambda t, arrays, axis=0: torch.cat([*map(t, arrays)], axis),
    np.einsum: lambda t, rule, *arrays: torch.einsum(rule, *map(t, arrays)),
    np.empty: lambda t, shape, dtype: t(0).new_empty(shape, dtype=_dtype(dtype)),  # with `like`
    np.linalg.norm: lambda t, a, axis: torch.linalg.vector_norm(t(a), dim=axis),
    np.moveaxis: lambda t, a, source, destination: t(a).movedim(source, destination),
    np.stack: lambda t, arrays, axis=0, dtype=None: torch.stack([*map(t, arrays)], axis),
    np.where: lambda t, test, a, b: torch.where(t(test), t(a), t(b)),
    np.zeros_like: lambda t, a, dtype=None: torch.zeros_like(t(a), dtype=dtype and _dtype(dtype)),
    sliding_window_view: lambda t, a, window: t(a).unfold(0, window, 1),
}


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def _operand(self, value: Any) -> Tensor:
        if isinstance(value, DeviceArray):
            return value.tensor
        if isinstance(value, int | float | np.generic):
            return _scalar(value.item() if isinstance(value, np.generic) else value, self.tensor.device)
        if isinstance(value, list | tuple) and any(map(gpu.on_device, value)):
            return torch.stack([*map(self._operand, value)])
        return upload(value, self.tensor.device)

    def _index(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return tuple(map(self._index, index))
        return self._operand(index) if isinstance(index, DeviceArray | np.ndarray) else index

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(download(self.tensor), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        function = getattr(torch, _RENAMED.get(ufunc.__name__, ufunc.__name__), None)
        if function is None or method != "__call__" or options:
            return NotImplemented
        tensors = [*map(self._operand, operands)]
        if out is None:
            return DeviceArray(function(*tensors))
        if out[0] is self is operands[0]:
            getattr(self.tensor, f"{function.__name__}_")(*tensors[1:])
        else:
            out[0][...] = DeviceArray(function(*tensors))
        return out[0]

    def __array_function__(self, function: Any, kinds: object, arguments: Any, options: dict[str, Any]) -> Any:
        if function is np.ndim:
            return self.ndim
        if function in _FUNCTIONS:
            return DeviceArray(_FUNCTIONS[function](self._operand, *arguments, **options))
        if function in (np.copyto, np.put, np.putmask, np.place) and gpu.on_device(arguments[0]):
            return NotImplemented  # only a copy would change
        copies = ([*map(gpu.hosted, a)] if isinstance(a, list) else gpu.hosted(a) for a in arguments)
        return function(*copies, **{name: gpu.hosted(value) for name, value in options.items()})

    def __getitem__(self, index: Any) -> DeviceArray:
        parts = index if isinstance(index, tuple) else (index,)
        # A mask on the host is counted there, where nothing has to be waited for.
        counted = (p.nonzero() if isinstance(p, np.ndarray) and p.dtype == bool else (p,) for p in parts)
        return DeviceArray(self.tensor[self._index(sum(counted, ()))])

    def __setitem__(self, index: Any, value: Any) -> None:
        index = self._index(index)
        if isinstance(index, Tensor) and index.dtype == torch.bool and isinstance(value, int | float):
            # Indexing with a mask would wait for the count of its true entries.
            self.tensor.masked_fill_(index.reshape(*index.shape, *(1,) * (self.ndim - index.ndim)), value)
        else:
            self.tensor[index] = self._operand(value).to(self.tensor.dtype)

    def __len__(self) -> int:
        return len(self.tensor)

    def __iter__(self) -> Any:
        return map(DeviceArray, self.tensor.unbind())

    def __bool__(self) -> bool:
        return bool(download(self.tensor))

    def __float__(self) -> float:
        return float(download(self.tensor))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return self.tensor.numel()

    def astype(self, dtype: Any) -> DeviceArray:
        return DeviceArray(self.tensor.to(_dtype(dtype), copy=True))

    def copy(self) -> DeviceArray:
        return DeviceArray(self.tensor.clone(memory_format=torch.contiguous_format))

    def fill(self, value: float) -> DeviceArray:
        self.tensor.fill_(value)
        return self

    def reshape(self, *shape: Any) -> DeviceArray:
        return DeviceArray(self.tensor.reshape(*shape))

    def ravel(self) -> DeviceArray:
        return self.reshape(-1)

    def repeat(self, count: int, axis: int) -> DeviceArray:
        return DeviceArray(self.tensor.repeat_interleave(count, axis))

    def transpose(self, *axes: int) -> DeviceArray:
        return DeviceArray(self.tensor.permute(axes))

    def take(self, indices: Any) -> DeviceArray:
        return self.ravel()[indices]

    def clip(self, low: Any, high: Any) -> DeviceArray:
        return DeviceArray(_FUNCTIONS[np.clip](self._operand, self, low, high))

    def sum(self, axis: Any = None) -> DeviceArray:
        return DeviceArray(self.tensor.sum(axis))

    def mean(self, axis: Any = None, keepdims: bool = False) -> DeviceArray:
        return DeviceArray(self.tensor.mean(axis, keepdims))

    def any(self) -> DeviceArray:
        return DeviceArray(self.tensor.any())
