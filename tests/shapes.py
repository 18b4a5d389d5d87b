"""The checker that jaxtyping's import hook puts on every function and dataclass of both packages."""

import dataclasses
import functools
import inspect
import itertools
import typing
from importlib.machinery import SourceFileLoader

import jax
import jaxtyping
import numpy as np
import pytest
from beartype import BeartypeConf, beartype
from jaxtyping._import_hook import _JaxtypingLoader

_check = beartype(conf=BeartypeConf(is_random=False, is_pep484_tower=True))
_jaxtyped = jaxtyping.jaxtyped


def checked(function):
    """Checks the annotations that hold a shape, and leaves the others to mypy."""
    function.__annotations__ = shaped = _shaped_annotations(function)
    if not shaped:
        return function
    check, names, passed = _check(function), list(inspect.signature(function).parameters), set()

    def checking(*arguments, **keywords):
        given = dict(zip(names, arguments, strict=False)) | keywords
        values = [given[name] for name in shaped if name in given]
        # jaxtyping hands the result over as a further keyword.
        if (outline := (tuple(given), _outline((*values, *keywords.values())))) in passed:
            return
        if function.__name__ != "__init__" or not _is_pytree_dataclass(type(arguments[0])):
            _check_named_tuples([*values, check(*arguments, **keywords)])
        # JAX also builds these around placeholders, such as the axes of `vmap`.
        elif all(isinstance(leaf, jax.Array | np.ndarray) for leaf in jax.tree.leaves(values)):
            check(*arguments, **keywords)
        passed.add(outline)

    return checking


def _outline(value):
    """All that a check looks at, so that one which has passed need not be repeated."""
    if isinstance(value, np.ndarray | jax.Array):
        return type(value), value.shape, value.dtype
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, list | dict):
        return type(value), *map(_outline, itertools.islice(value.values() if isinstance(value, dict) else value, 1))
    return type(value)


def _shaped_annotations(function):
    return {name: hint for name, hint in getattr(function, "__annotations__", {}).items() if _has_shape(hint)}


def _has_shape(hint):
    if isinstance(hint, type) and issubclass(hint, jaxtyping.AbstractArray):
        return True
    return any(map(_has_shape, _fields(hint).values() or typing.get_args(hint)))


def _fields(kind):
    return getattr(kind, "__annotations__", {}) if hasattr(kind, "_fields") else {}


def _is_pytree_dataclass(kind):
    return dataclasses.is_dataclass(kind) and jax.tree_util.is_tree_node(kind)


def _check_named_tuples(values):
    """The hook does not see a named tuple being built, so its fields are checked where it is passed or returned."""
    for value in values:
        if _fields(type(value)):
            fields = (np.asarray(field) if isinstance(field, np.generic) else field for field in value)
            _as_checked_dataclass(type(value))(*fields)
        elif isinstance(value, tuple | list):
            _check_named_tuples(value if isinstance(value, tuple) else value[:1])


@functools.cache
def _as_checked_dataclass(kind):
    return _jaxtyped(dataclasses.make_dataclass(kind.__name__, _fields(kind).items()), typechecker=checked)


def _jaxtyped_if_shaped(target=None, *, typechecker):
    """A wrapper that checks nothing would cost time, and stand between a warning and the caller that it names."""
    if target is None:
        return functools.partial(_jaxtyped_if_shaped, typechecker=typechecker)
    shaped = _shaped_annotations(target.__init__ if isinstance(target, type) else target)
    return _jaxtyped(target, typechecker=typechecker) if shaped else target


jaxtyping.jaxtyped = _jaxtyped_if_shaped
# The hook's own bytecode cache hides the usual one from every library that a module of ours imports. Go without it.
_JaxtypingLoader.exec_module = SourceFileLoader.exec_module
_JaxtypingLoader.get_code = lambda loader, _: loader.source_to_code(loader.get_data(loader.path), loader.path)


@pytest.fixture
def unchecked_shapes(monkeypatch):
    """For a test of the error that a user gets for a wrong shape, which the checker would come before."""
    monkeypatch.setattr(jaxtyping.config, "jaxtyping_disable", True)
