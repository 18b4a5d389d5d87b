"""What makes a function a public query: it is compiled, and its `lengths` are looked at before that hides them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

from crf.potentials import AXES, Potentials
from qlayers.masking import warn_of_lengths

Query = TypeVar("Query", bound=Callable[..., Any])


def query(*static_argnames: str) -> Callable[[Query], Query]:
    def decorate(function: Query) -> Query:
        compiled = jax.jit(function, static_argnames=static_argnames)

        @functools.wraps(function)
        def checking(potentials: Potentials, *arguments: Any, **options: Any) -> Any:
            if options.get("lengths") is not None and (frames := _frames_of(potentials)) is not None:
                warn_of_lengths(options["lengths"], frames, stacklevel=2)
            return compiled(potentials, *arguments, **options)

        for method in ("lower", "trace", "eval_shape", "clear_cache"):  # so `jax.export` takes it, as any `jit`
            setattr(checking, method, getattr(compiled, method))
        return cast(Query, checking)

    return decorate


def _frames_of(potentials: Potentials) -> int | None:
    """From shapes alone. What is wrong with them is for `sizes_of` to say."""
    for name, axes in AXES.items():
        shape = getattr(getattr(potentials, name, None), "shape", ())
        if axes[0] == "T" and len(shape) >= len(axes):
            return shape[-len(axes)]
    return None
