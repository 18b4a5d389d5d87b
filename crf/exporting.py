"""Lets `jax.export` serialise functions that take or return our types."""

import json

import jax


def register_for_export(kind: type) -> None:
    """For a named tuple, or a dataclass whose static fields are numbers or tuples of them."""
    name = f"crf.{kind.__name__}"
    if issubclass(kind, tuple):
        jax.export.register_namedtuple_serialization(kind, serialized_name=name)
        return
    jax.export.register_pytree_node_serialization(
        kind,
        serialized_name=name,
        serialize_auxdata=lambda static: json.dumps(static).encode(),
        deserialize_auxdata=lambda text: tuple(
            tuple(field) if isinstance(field, list) else field for field in json.loads(text)
        ),
    )
