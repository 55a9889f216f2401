"""The one owner of JAX's machinery: float64, compilation, padding and the kernel cache.

Everything that enters or leaves is NumPy. JAX is imported on first use, and its global settings
are never changed.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Derivatives = tuple[float, Array, Array]  # value, gradient, Hessian
Function = Callable[..., Any]

KERNELS_KEPT = 48  # each live kernel holds about 9 MB and hundreds of memory maps

_kernels: OrderedDict[Any, Function] = OrderedDict()
_lock = threading.RLock()


def padded(size: int, least: int = 16) -> int:
    """The next of a few sizes (16, 24, 32, 48, 64, 96, 128, 160, 192, 224, 256, 320, ...).

    Models of about one size then share a kernel. The steps are finer where padding costs more.
    """
    size = max(size, least)
    step = 1 << max((size - 1).bit_length() - (2 if size <= 128 else 3), 0)
    return -(-size // step) * step


def pad(array: Array, *shape: int) -> Array:
    """A copy of the array, grown to the shape with zeros."""
    grown = np.zeros(shape, array.dtype)
    grown[tuple(map(slice, array.shape))] = array
    return grown


def with_rules(textbook: Function, closed_form: Function) -> Function:
    """`textbook(x, *data)`, differentiated in x by `closed_form(x, *data) -> gradient, Hessian`.

    `jax.grad` and `jax.hessian` of the result cost what the closed form costs.
    """

    def function(x: Any, *data: Any) -> Any:
        import jax

        value_of, rules = jax.jit(textbook), jax.jit(closed_form)  # traced once, used often

        @jax.custom_jvp
        def gradient(x: Any) -> Any:
            return rules(x, *data)[0]

        @gradient.defjvp
        def _(primals: Any, tangents: Any) -> Any:
            slope, hessian = rules(primals[0], *data)
            return slope, hessian @ tangents[0]

        @jax.custom_jvp
        def value(x: Any) -> Any:
            return value_of(x, *data)

        @value.defjvp
        def _(primals: Any, tangents: Any) -> Any:
            return value_of(primals[0], *data), gradient(primals[0]) @ tangents[0]

        return value(x)

    return function


def derivatives(
    function: Function, size: int, *data: Any, keep: bool = True
) -> Callable[[Array], Derivatives]:
    """x ↦ the value, gradient and `jax.hessian` of `function(x, *data)`, for x of this size.

    The data are arrays or nested tuples of them, and are arguments of the kernel, so other data
    of the same shapes compile nothing. Pass `keep=False` for a user's function, whose globals may
    change: its kernel lives only as long as the result.
    """

    def second_order(x: Any, *data: Any) -> Any:
        import jax

        value, gradient = jax.value_and_grad(function)(x, *data)
        hessian = jax.hessian(function)(x, *data)
        # One array, since each transfer costs about as much as a small model's arithmetic.
        return jax.numpy.concatenate([value[None], gradient, hessian.ravel()])

    run = _kernel(second_order, (np.zeros(size), *data), (function, 2) if keep else None)

    def at(x: Array) -> Derivatives:
        packed = np.asarray(run(x, *data))
        return float(packed[0]), packed[1 : size + 1], packed[size + 1 :].reshape(size, size)

    return at


def compiled(function: Function, *example: Any, keep: bool = True) -> Function:
    """The JAX function, compiled for arguments of the example's shapes, with NumPy results."""
    import jax

    run = _kernel(function, example, (function, 0) if keep else None)
    return lambda *arguments: jax.tree.map(np.asarray, run(*arguments))


def _kernel(function: Function, example: tuple[Any, ...], name: Any) -> Function:
    import jax

    leaves, layout = jax.tree.flatten(example)
    shapes = tuple((np.shape(leaf), np.result_type(leaf)) for leaf in leaves)
    if name is None:
        executable = _compile(function, layout, shapes)
    else:
        key = name, layout, shapes
        with _lock:
            executable = _kernels.pop(key, None) or _compile(function, layout, shapes)
            _kernels[key] = executable
            if len(_kernels) > KERNELS_KEPT:
                _kernels.popitem(last=False)

    def run(*arguments: Any) -> Any:
        with jax.enable_x64(True):  # local to this thread
            return executable(*arguments)

    return run


def _compile(function: Function, layout: Any, shapes: tuple[Any, ...]) -> Function:
    import jax

    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        abstract = layout.unflatten([jax.ShapeDtypeStruct(*shape) for shape in shapes])
        # A wrapper of its own, so that JAX's caches let go of the kernel when we do.
        return jax.jit(lambda *arguments: function(*arguments)).lower(*abstract).compile()
