"""The stand-in for `cupy.ndarray`: NumPy inside, and no more lenient than CuPy outside."""

import inspect
import operator
import re
from functools import cache
from typing import NamedTuple

import cupy
import numpy as np

from tests.support.card import current, device_of, owner_of

RealArray = cupy.ndarray
REAL = dict(vars(cupy))
POISON = 0xA5

# These keep their input's memory order. Everything else gives C order, as in CuPy.
_KEEPS_ORDER = {"astype", "copy", "array", "asarray", "asfortranarray"}
# The size of the result depends on the data, or the data is checked, so the host must wait.
_WAITS = {
    *("nonzero", "flatnonzero", "argwhere", "unique", "bincount", "histogram", "compress", "extract"),
    *("eigh", "eigvalsh", "svd", "setdiff1d", "union1d", "intersect1d", "delete", "trim_zeros"),
}


class Pointer(NamedTuple):
    ptr: int
    device_id: int


class ndarray:
    __slots__ = ("__weakref__", "_host")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, host):
        if host.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {host.dtype}")
        if device_of(host) is None:
            current().allocate(owner_of(host))
        self._host = host

    shape = property(lambda self: self._host.shape)
    dtype = property(lambda self: self._host.dtype)
    size = property(lambda self: self._host.size)
    ndim = property(lambda self: self._host.ndim)
    nbytes = property(lambda self: self._host.nbytes)
    itemsize = property(lambda self: self._host.itemsize)
    strides = property(lambda self: self._host.strides)
    flags = property(lambda self: self._host.flags)
    T = property(lambda self: ndarray(self._host.T))
    data = property(lambda self: Pointer(self._host.ctypes.data, device_of(self._host)))
    device = property(lambda self: cupy.cuda.Device(device_of(self._host)))

    def get(self, stream=None, order="C", out=None, blocking=True):
        current().download(self.nbytes)
        if out is None:
            return self._host.copy(order)
        _check_same_form(self, out)
        out[...] = self._host
        return out

    def set(self, arr, stream=None):
        _check_same_form(self, arr)
        current().upload(self.nbytes)
        self._host[...] = arr

    def ravel(self):
        return self.reshape(-1)  # as in CuPy, evenly strided items stay where they are

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        if "out" in keywords:
            (keywords["out"],) = keywords["out"]
        if ufunc.__name__.startswith(("less", "greater", "equal", "not_equal")):  # NumPy boxes a scalar
            inputs = [x.item() if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        return getattr(getattr(cupy, ufunc.__name__), method)(*inputs, **keywords)

    def __array_function__(self, function, types, args, keywords):
        module = cupy.linalg if function.__module__.endswith("linalg") else cupy
        if not hasattr(module, function.__name__) or getattr(module, function.__name__) is function:
            return NotImplemented
        return getattr(module, function.__name__)(*args, **keywords)

    def __getitem__(self, index):
        return to_device(self._host[_host_index(index)])

    def __setitem__(self, index, value):
        current().operations += 1
        self._host[_host_index(index)] = operand(value)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __reduce__(self):
        return _restore, (self.get(),)

    def __repr__(self):
        return f"device {self._host!r}"

    def __format__(self, spec):
        return format(self.get(), spec)


def _restore(host):
    return cupy.array(host)


def _check_same_form(array, host):
    if not isinstance(host, np.ndarray) or host.dtype != array.dtype:
        raise TypeError(f"expected a NumPy array of {array.dtype}")
    if host.shape != array.shape or not array.flags.forc:
        raise ValueError(f"expected contiguous arrays of one shape, got {array.shape} and {host.shape}")


def _host_index(index):
    """CuPy takes host arrays and lists as indices, and uploads them."""
    parts = []
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, ndarray):
            part = to_host(part)
            current().synchronizations += part.dtype == bool
        elif isinstance(part, np.ndarray | list):
            current().upload(np.asarray(part).nbytes)
        elif isinstance(part, slice):  # it calls int() on the bounds
            part = slice(*(None if n is None else int(n) for n in (part.start, part.stop, part.step)))
        parts.append(part)
    return tuple(parts) if any(part is Ellipsis for part in parts) else (*parts, ...)


def to_host(value):
    """The NumPy arrays inside `value`, which must hold no host array."""
    if isinstance(value, ndarray):
        if device_of(value._host) not in (current().current_device, None):
            raise ValueError(f"the array is on device {device_of(value._host)}, which is not current")
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return [to_host(item) for item in value] if isinstance(value, list) else tuple(map(to_host, value))
    return value


def operand(value):
    if not isinstance(value, ndarray | np.generic | int | float | complex):
        raise TypeError(f"Unsupported type {type(value)}")
    return to_host(value)


def to_device(result, keeps_order=False):
    if isinstance(result, list | tuple):
        items = [to_device(item) for item in result]
        return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    result = np.asarray(result)
    if device_of(result) is None:
        current().operations += 1
        is_whole = result.flags.c_contiguous and owner_of(result).nbytes == result.nbytes
        if not (keeps_order or is_whole):
            result = result.copy("C")
    return ndarray(result)


@cache
def _keywords_of(real):
    """The names that CuPy's function takes, or None if it takes any."""
    try:
        parameters = inspect.signature(real).parameters
        return None if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else set(parameters)
    except ValueError:  # compiled, with its signature at the top of its docstring
        return set(re.findall(r"(\w+)\s*(?:=[^,]*)?[,)]", real.__doc__.splitlines()[0]))


def run(name, real, function, args, keywords):
    """Call NumPy's `function` if CuPy's `real` would take these arguments."""
    if keywords and real and (known := _keywords_of(real)) is not None and not known >= set(keywords):
        raise TypeError(f"CuPy's {name} does not take {set(keywords) - known}")
    if name == "searchsorted" and len(args) > 1 and not isinstance(args[1], ndarray | int | float):
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    if name in ("sort", "argsort"):
        if keywords.get("kind") not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        keywords = keywords | {"kind": "stable"}
    counted = name == "repeat" and not np.isscalar(args[1] if len(args) > 1 else keywords["repeats"])
    current().synchronizations += name in _WAITS or counted or (name == "where" and len(args) == 1)
    with np.errstate(all="ignore"):  # a GPU gives no warnings
        result = function(*to_host(args), **{key: to_host(value) for key, value in keywords.items()})
    if keywords.get("out") is not None:
        return keywords["out"]
    return to_device(result, name in _KEEPS_ORDER or name.endswith("_like") or "order" in keywords)


def _method(name):
    real, function = getattr(RealArray, name), getattr(np.ndarray, name)
    return lambda *args, **keywords: run(name, real, function, args, keywords)


def _conversion(name):
    assert hasattr(RealArray, name)
    return lambda self: getattr(self.get(), name)()


def _operator(name, reflected=False):
    function = getattr(operator, name)

    def apply(self, *others):
        if not all(isinstance(other, ndarray | np.ndarray | np.generic | int | float) for other in others):
            return NotImplemented
        operands = [operand(value) for value in (self, *others)]
        with np.errstate(all="ignore"):
            result = function(*operands[:: -1 if reflected else 1])
        return self if result is self._host else to_device(result)

    return apply


for _name in (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "astype", "clip", "compress", "copy"),
    *("cumprod", "cumsum", "diagonal", "dot", "fill", "flatten", "max", "mean", "min", "nonzero"),
    *("partition", "prod", "repeat", "reshape", "round", "searchsorted", "sort", "squeeze", "std"),
    *("sum", "swapaxes", "take", "trace", "transpose", "var", "view"),
):
    setattr(ndarray, _name, _method(_name))
for _name in ("item", "tolist", "tobytes", "__bool__", "__int__", "__float__"):
    setattr(ndarray, _name, _conversion(_name))
for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
for _name in (
    *("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow"),
    *("lshift", "rshift", "and", "or", "xor"),
):
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
    setattr(ndarray, f"__r{_name}__", _operator(f"__{_name}__", reflected=True))
    setattr(ndarray, f"__i{_name}__", _operator(f"__i{_name}__"))
