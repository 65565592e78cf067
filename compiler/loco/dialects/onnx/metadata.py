"""loco's entries in a model's `metadata_props`."""

import json
from collections.abc import Iterable
from typing import Any

from onnx import ModelProto

from loco import Condition, Dim, FormatError, Graph, Symbol, TensorType, conditions
from loco.dialects.onnx.interface import stored_input_types
from loco.inference import input_symbols
from loco.symbolic import Claim, Facts, identifier, parse_condition
from loco.types import Type

CONDITIONS_KEY = "loco.conditions"
DECLARED_KEY = "loco.declared"


def write_conditions(graph: Graph, model: ModelProto) -> None:
    """Record what an inferred graph requires and assumes."""
    _write(model, CONDITIONS_KEY, [constraint.as_json() for constraint in conditions(graph)])


def write_declared(graph: Graph, model: ModelProto) -> None:
    """Record the ranges for which the model is meant. Call it before the inputs are rewritten."""
    _, foreign = _stored_ranges(model, graph)
    aliases = _aliases((pull.label, pull.type) for pull in graph.inputs)
    texts = [str(condition.substitute(aliases)) for condition in graph.declared]
    _write(model, DECLARED_KEY, list(dict.fromkeys([*map(str, foreign), *texts])))


def declared_in(model: ModelProto, graph: Graph) -> list[Condition]:
    """The ranges that travel with a model, in terms of the inputs that the graph has."""
    return _stored_ranges(model, graph)[0]


def _stored_ranges(model: ModelProto, graph: Graph) -> tuple[list[Condition], list[Condition]]:
    """The recorded ranges that are about the graph's inputs, and the others."""
    claims = _read(model)
    if not claims:
        return [], []
    stored = stored_input_types(graph, model.graph)
    aliases = _aliases((pull.label, type_) for pull, type_ in stored.items())
    originals: dict[Symbol, Dim] = {alias: symbol for symbol, alias in aliases.items()}
    sizes: dict[Symbol, Dim] = {}
    for pull, old in stored.items():
        pairs = zip(_dims(old), _dims(pull.type), strict=False)
        sizes |= {was: now for was, now in pairs if isinstance(was, Symbol) and was is not now}
    known, facts = input_symbols(graph), Facts()
    for claim in claims:
        facts.learn(claim)
    own, foreign = [], []
    for claim in claims:
        # A dim that was fixed is now a number in the file, and its name is gone.
        gone = [s for s in claim.symbols if s not in known and s not in sizes]
        fixed = {s: size for s in gone if isinstance(size := facts.simplify(s), int)}
        current = _substituted(_substituted(claim, fixed | originals), sizes)
        if current is False:
            raise FormatError(f"the model was written for {claim}, which these inputs break")
        if isinstance(current, Condition) and known.keys() >= set(current.symbols):
            own.append(current)
        elif sizes.keys().isdisjoint(claim.symbols):
            foreign.append(claim)
    return own, foreign


def _substituted(claim: Claim, values: dict[Symbol, Dim]) -> Claim:
    return claim.substitute(values) if isinstance(claim, Condition) else claim


def _dims(type_: Type | None) -> tuple[Dim, ...]:
    return type_.known_dims or () if isinstance(type_, TensorType) else ()


def _aliases(inputs: Iterable[tuple[str, Type | None]]) -> dict[Symbol, Symbol]:
    """A name for each dim such as `past + 1`, which would be read back as a formula."""
    return {
        dim: Symbol(identifier(f"{name}_dim{axis}"))
        for name, type_ in reversed(list(inputs))
        for axis, dim in enumerate(_dims(type_))
        if isinstance(dim, Symbol) and dim.is_spelt
    }


def _read(model: ModelProto) -> list[Condition]:
    entries = [entry.value for entry in model.metadata_props if entry.key == DECLARED_KEY]
    try:
        claims = [parse_condition(text) for entry in entries for text in json.loads(entry)]
    except (AttributeError, FormatError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"the model's {DECLARED_KEY} is no list of conditions: {error}") from None
    return [claim for claim in claims if isinstance(claim, Condition)]


def _write(model: ModelProto, key: str, items: list[Any]) -> None:
    for index in reversed(range(len(model.metadata_props))):
        if model.metadata_props[index].key == key:
            del model.metadata_props[index]
    if items:
        model.metadata_props.add(key=key, value=json.dumps(items, ensure_ascii=False))
