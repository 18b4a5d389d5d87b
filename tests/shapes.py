"""The checker that jaxtyping's import hook puts on every function and dataclass of both packages."""

import dataclasses
import functools
import inspect
import itertools
import threading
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
_ARRAYS, _PLAIN = (np.ndarray, jax.Array), set()


def checked(function):
    """Checks the annotations that hold a shape, and leaves the others to mypy."""
    function.__annotations__ = shaped = _shaped_annotations(function)
    if not shaped:
        return function
    check, names = _check(function), list(inspect.signature(function).parameters)

    def checking(*arguments, **keywords):
        given = dict(zip(names, arguments, strict=False)) | keywords
        values = [given[name] for name in shaped if name in given]
        if function.__name__ != "__init__" or not _is_pytree_dataclass(type(arguments[0])):
            _check_named_tuples([*values, check(*arguments, **keywords)])
        # JAX also builds these around placeholders, such as the axes of `vmap`.
        elif all(isinstance(leaf, jax.Array | np.ndarray) for leaf in jax.tree.leaves(values)):
            check(*arguments, **keywords)

    return checking


def _checked_once(function, typechecker):
    """jaxtyping takes longer than most calls, so it sees only arguments and results of a new outline."""
    passed, replayed = {}, threading.local()
    jaxtyped = functools.cache(functools.partial(_jaxtyped, typechecker=typechecker))

    @functools.wraps(function)
    def replay(*_, **__):
        return vars(replayed).pop("result")

    @functools.wraps(function)
    def checking(*arguments, **keywords):
        if jaxtyping.config.jaxtyping_disable:
            return function(*arguments, **keywords)
        given = (*map(_outline, arguments), *keywords, *map(_outline, keywords.values()))
        if (results := passed.get(given)) is None:
            result = jaxtyped(function)(*arguments, **keywords)
            passed[given] = {_outline(result)}
        elif (outline := _outline(result := function(*arguments, **keywords))) not in results:
            replayed.result = result
            jaxtyped(replay)(*arguments, **keywords)
            results.add(outline)
        return result

    return checking


def _outline(value):
    """All that a check looks at, so that one which has passed need not be repeated."""
    if (kind := type(value)) in _PLAIN:
        return kind
    if isinstance(value, _ARRAYS):
        return kind, value.shape, value.dtype
    if isinstance(value, tuple):
        return kind, *map(_outline, value)
    if isinstance(value, list | dict):
        return kind, *map(_outline, itertools.islice(value.values() if isinstance(value, dict) else value, 1))
    if not isinstance(value, jax.core.Tracer):  # whether a tracer is an array depends on what it stands for
        _PLAIN.add(kind)
    return kind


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
    if not _shaped_annotations(target.__init__ if isinstance(target, type) else target):
        return target
    if not isinstance(target, type):
        return _checked_once(target, typechecker)
    if dataclasses.is_dataclass(target):
        target.__init__ = _checked_once(target.__init__, typechecker)
    return target


jaxtyping.jaxtyped = _jaxtyped_if_shaped
# The hook's own bytecode cache hides the usual one from every library that a module of ours imports. Go without it.
_JaxtypingLoader.exec_module = SourceFileLoader.exec_module
_JaxtypingLoader.get_code = lambda loader, _: loader.source_to_code(loader.get_data(loader.path), loader.path)


@pytest.fixture
def unchecked_shapes(monkeypatch):
    """For a test of the error that a user gets for a wrong shape, which the checker would come before."""
    monkeypatch.setattr(jaxtyping.config, "jaxtyping_disable", True)
