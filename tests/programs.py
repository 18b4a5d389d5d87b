"""What a traced or exported program holds."""

import itertools

import jax
from jax.extend.core import Literal, jaxprs_in_params


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def compares_only_behind_a_barrier(function, x):
    """Whether the gradient tests floats for equality, and only such as come from `x` through a barrier."""
    exposed_comparisons = []

    def follow(jaxpr, exposed_inputs):
        exposed = {each for each, is_exposed in zip(jaxpr.invars, exposed_inputs, strict=True) if is_exposed}

        def exposure(variables):
            return [not isinstance(each, Literal) and each in exposed for each in variables]

        for equation in jaxpr.eqns:
            name, inputs = equation.primitive.name, exposure(equation.invars)
            if name == "eq" and equation.invars[0].aval.dtype.kind == "f":
                exposed_comparisons.append(any(inputs))
            outputs = [any(inputs) and name != "optimization_barrier"] * len(equation.outvars)
            if name == "jit":
                outputs = follow(*jaxprs_in_params(equation.params), inputs)
            exposed.update(itertools.compress(equation.outvars, outputs))
        return exposure(jaxpr.outvars)

    follow(jax.make_jaxpr(jax.grad(lambda x: function(x).sum()))(x).jaxpr, [True])
    return exposed_comparisons and not any(exposed_comparisons)


def exported_for_any_size(function, *shapes_and_types):
    """Shapes are written as "B, T, 3". Returns the function that runs the export."""
    scope = jax.export.SymbolicScope()
    inputs = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), kind) for shape, kind in shapes_and_types
    ]
    return jax.export.export(jax.jit(function))(*inputs).call
