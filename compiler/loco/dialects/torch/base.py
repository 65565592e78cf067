"""The dialect, and the decorator that makes a node class from the function that an op computes."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import attrs

from loco import Builder, Dialect, DType, Expanded, GraphError, Node, Op, Value, Var, op
from loco.dialects.torch.arguments import Computed, Number, Ref, Scalar, as_scalar

TORCH = Dialect("torch")
F = TypeVar("F", bound=Callable[..., Expanded])

_OPERANDS: dict[Any, Any] = {
    Var: Value,
    Var | None: Value | None,
    Sequence[Var]: Sequence[Value],
    Sequence[Var | None]: Sequence[Value | None],
}
_ATTRIBUTE = Any | Ref | Scalar | DType
_RESERVED = frozenset(dir(Op))
_RENAMED = {"self": "input", "from": "from_", "lambda": "lambda_"}
_WITHOUT_MEANING = frozenset(
    ("device", "layout", "pin_memory", "memory_format", "non_blocking", "cudnn_enabled")
)
_classes: dict[str, type["TorchNode"]] = {}


@op(TORCH, family=True, kw_only=True)
class TorchNode(Node):
    """An op of torch. Its fields are the arguments of its schema, with `input` for `self`.

    Attributes:
        others: The values to which `Ref`s in the attributes point, such as computed sizes.
        module_path: The module that it was traced in, such as `encoder.layer.0`.
    """

    targets: ClassVar[tuple[str, ...]]
    meaning: ClassVar[Callable[..., Expanded]]
    field_of: ClassVar[dict[str, str]]
    """The field for each parameter of `meaning`."""

    others: Sequence[Value] = ()
    module_path: str = attrs.field(default="", eq=False)

    @classmethod
    def called_with(
        cls, arguments: Mapping[str, Any], outputs: int = 1, **labels: Any
    ) -> "TorchNode":
        """A node for arguments under their names in torch's schema, and with a name or location.

        Raises:
            GraphError: If the op lacks one of the arguments, or needs another.
        """
        others: list[Value] = []
        fields: dict[str, Any] = {} if issubclass(cls, Op) else {"outputs": outputs}
        attributes, field_of = cls.schema.attribute_names, cls.field_of
        for name, argument in arguments.items():
            field = field_of.get(_RENAMED.get(name, name))
            if field is None:
                if name not in _WITHOUT_MEANING:
                    raise GraphError(f"{cls.targets[0]} takes no {name!r}")
            elif field in attributes:
                fields[field] = argument if type(argument) is int else _referred(argument, others)
            elif isinstance(argument, Value) or argument is None or type(argument) is tuple:
                fields[field] = argument
            else:
                raise GraphError(f"{cls.targets[0]} takes only tensors as {name!r}")
        try:
            return cls(others=tuple(others), **fields, **labels)
        except TypeError as error:
            raise GraphError(str(error)) from None

    def expand(self, b: Builder) -> Expanded:
        def resolved(field: Any) -> Any:
            if isinstance(field, Value):
                return b[field]
            if isinstance(field, Ref):
                value = b[self.others[field.index]]
                if field.kind == "int":
                    return b.sizes(value)[0]
                return value if field.kind == "tensor" else Number(b, value.value)
            if isinstance(field, Scalar):
                return field.value
            return tuple(map(resolved, field)) if type(field) is tuple else field

        arguments = {name: resolved(getattr(self, field)) for name, field in self.field_of.items()}
        return type(self).meaning(b, **arguments)


def _referred(argument: Any, others: list[Value]) -> Any:
    """An argument with a `Ref` for each value in it, which is added to `others`."""
    if type(argument) is tuple:
        return tuple([x if type(x) is int else _referred(x, others) for x in argument])
    if isinstance(argument, Computed):
        others.append(argument.value)
        return Ref(len(others) - 1, argument.kind)
    if isinstance(argument, Value):
        others.append(argument)
        return Ref(len(others) - 1)
    return argument


@functools.lru_cache(maxsize=4096)
def short_name(target: str) -> str:
    """`add.Tensor` for `torch.ops.aten.add.Tensor`, `relu` for its default, `operator.add`."""
    name = target.removeprefix("torch.ops.").removeprefix("aten.").removesuffix(".default")
    return name[1:] if name.startswith("_operator.") else name


def class_for(target: str) -> type[TorchNode] | None:
    """The node class for an op such as `"aten.add.Tensor"`, if it has one."""
    return _classes.get(short_name(target))


def call(target: str, arguments: Mapping[str, Any], outputs: int = 1) -> TorchNode:
    """A node of an op that is known to have a class."""
    return _classes[target].called_with(arguments, outputs)


def torch_op(*targets: str) -> Callable[[F], F]:
    """Make a function of a builder the meaning of some overloads, such as `"mylib.warp"`.

    Its further parameters have the names and defaults of the op's schema, with `input` for `self`.
    One that is annotated `Var`, `Var | None` or a `Sequence` of either is an operand. Any other
    gets a size as a dim and a list as a tuple. A function that is not annotated to return a `Var`
    may take `outputs`, the number of results that the program reads.

    The node class is named after the function, and the function is returned as it is.
    """

    def register(function: F) -> F:
        cls = _node_class(function, tuple(map(short_name, targets)))
        _classes.update(dict.fromkeys(cls.targets, cls))
        return function

    return register


def _node_class(function: Callable[..., Expanded], targets: tuple[str, ...]) -> type[TorchNode]:
    signature = inspect.signature(function, eval_str=True)
    annotations: dict[str, Any] = {}
    namespace: dict[str, Any] = {"__annotations__": annotations, "field_of": {}}
    for name, parameter in list(signature.parameters.items())[1:]:
        field = namespace["field_of"][name] = f"{name}_" if name in _RESERVED else name
        annotation, default = parameter.annotation, parameter.default
        annotations[field] = _OPERANDS.get(annotation, _ATTRIBUTE)
        is_scalar = annotation not in _OPERANDS and Var in typing.get_args(annotation)
        namespace[field] = attrs.field(
            default=attrs.NOTHING if default is parameter.empty else default,
            converter=as_scalar if is_scalar else None,
        )
    is_single = signature.return_annotation is Var
    if not is_single:
        annotations["outputs"], namespace["outputs"] = int, attrs.field(default=1)
        namespace["result_count"] = property(lambda node: node.outputs)
    namespace |= {"targets": targets, "meaning": function, "__module__": function.__module__}
    namespace["__doc__"] = ", ".join(f"`{target}`" for target in targets)
    name = function.__name__.title().replace("_", "")
    if name in TORCH.ops and TORCH.ops[name].__module__ != function.__module__:
        raise GraphError(f"the torch dialect already has a {name}; give the function another name")
    bases = (TorchNode, Op) if is_single else (TorchNode,)
    cls = types.new_class(name, bases, exec_body=lambda body: body.update(namespace))
    made: type[TorchNode] = op(TORCH, kw_only=True)(cls)
    return made
