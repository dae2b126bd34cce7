"""Every use of CuPy's private API. Check each name here before allowing a new version of CuPy."""

import ast
import hashlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import cupy
from cupy.cuda import compiler
from cupyx.jit import _compile, _cuda_typerules
from cupyx.jit._cuda_types import Scalar, TypeBase, void
from cupyx.jit._internal_types import BuiltinFunc, Constant, Data, Range

__all__ = ["Constant", "Data", "Range", "Scalar", "TypeBase", "void"]

Scope = Any  # CuPy's Environment: the variables of the function being translated
Value = Any  # a Constant, known now, or Data: C++ code with its type

_MODE = "cuda"  # Python ints and floats are 32-bit
_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false")  # floats round as they do on a CPU
_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # of the driver's CUfunction_attribute


class Program(_compile.Generated):
    """The C++ definitions of one kernel, in order of need."""

    def __init__(self) -> None:
        super().__init__()
        self.functions: dict[Any, tuple[str, TypeBase] | None] = {}
        self.sites = itertools.count()

    def add_code(self, code: str) -> None:
        if code not in self.codes:  # CuPy's own stops at 100 functions
            self.codes.append(code)

    def add_function(
        self, tree: ast.FunctionDef, source: str, name: str, types: Sequence[TypeBase]
    ) -> TypeBase:
        """Translate a device function, and give the type that it returns."""
        code, scope = _compile._transpile_function(
            tree, name, "__device__ __forceinline__", _MODE, {}, types, None, self, source=source
        )
        self.add_code(code)
        return scope.ret_type


class _Hook(BuiltinFunc):
    def __init__(self, translate: Callable[[Scope], Value]) -> None:
        self.call = translate


def hook(translate: Callable[[Scope], Value]) -> ast.expr:
    """An expression for which CuPy's transpiler calls back `translate`."""
    return ast.Call(ast.Constant(_Hook(translate)), [], [])


def evaluate(scope: Scope, node: ast.expr) -> Value:
    return _compile._transpile_expr(node, scope)


def literal(scope: Scope, number: Value) -> Data:
    data = Data.init(number, scope)
    if data.code.startswith("-"):  # C++ reads the lowest int64 as minus an unsigned number
        return Data(f"(({data.ctype}){data.code})", data.ctype)
    return data


def cast(scope: Scope, value: Value, dtype: Any) -> Data:
    return literal(scope, _compile._astype_scalar(value, Scalar(dtype), "unsafe", scope))


def operate(scope: Scope, operator: ast.AST, *operands: Value) -> Value:
    """Arithmetic by CuPy's rules."""
    if all(isinstance(operand, Constant) for operand in operands):
        return _compile._eval_operand(operator, operands, scope)
    return _compile._call_ufunc(_cuda_typerules.get_ufunc(_MODE, type(operator)), operands, None, scope)


def declare(scope: Scope, ctype: TypeBase) -> str:
    """The name of a new variable at the top of the function."""
    name = scope.get_fresh_variable_name("storage")
    scope.decls[name] = Data(name, ctype)
    return name


def load(source: str, name: str) -> Any:
    """A kernel on the current device, by way of CuPy's disk cache.

    `cupy.RawKernel` would do this, but it appends `-ftz=true`, which flushes tiny float32 values to zero.
    """
    arch = compiler._get_arch()
    identity = (
        source,
        _OPTIONS,
        compiler._get_arch_for_options_for_nvrtc(arch),
        compiler._get_nvrtc_version(),
    )
    key = f"gpuforest-{hashlib.sha256(repr(identity).encode()).hexdigest()}.cubin"
    binary = compiler._kernel_cache_backend.load(key)
    if binary is None:
        binary, _ = compiler.compile_using_nvrtc(source, _OPTIONS, arch, cache_in_memory=True)
        compiler._kernel_cache_backend.save(key, binary, source)
    module = cupy.cuda.Module()
    module.load(binary)
    return module.get_function(name)


def allow_shared_bytes(function: Any, size: int) -> None:
    cupy.cuda.driver.funcSetAttribute(function.ptr, _MAX_DYNAMIC_SHARED_SIZE_BYTES, size)
