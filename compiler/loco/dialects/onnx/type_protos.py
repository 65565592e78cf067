"""Types to and from `TypeProto`."""

from collections.abc import Callable, Iterable, Sequence

from onnx import TypeProto, ValueInfoProto

from loco import UNKNOWN, Dim, DType, TensorType, Type
from loco.dialects.onnx.dtypes import from_onnx, to_onnx
from loco.types import OpaqueType, OptionalType, SequenceType

StoredDim = int | str | None
DimReader = Callable[[Sequence[StoredDim]], Sequence[Dim]]


def stored_dims(proto: TypeProto) -> list[StoredDim] | None:
    """The dims of a tensor type, or of the tensors inside a sequence or optional, as written."""
    kind = proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return stored_dims(getattr(proto, kind).elem_type)
    if kind != "tensor_type" or not proto.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
        for dim in proto.tensor_type.shape.dim
    ]


def read_type(proto: TypeProto, read_dims: DimReader) -> Type:
    """The type that a proto describes. `read_dims` decides what the stored dims mean."""
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        dims = stored_dims(proto)
        return TensorType(_dtype(proto), None if dims is None else read_dims(dims))
    if kind == "optional_type":
        return OptionalType(read_type(proto.optional_type.elem_type, read_dims))
    if kind == "sequence_type" and proto.sequence_type.elem_type.HasField("tensor_type"):
        # The tensors of a sequence often differ on a named axis, so only numbers are shared.
        dims = stored_dims(proto)
        shared = dims and tuple(d if isinstance(d, int) and d >= 0 else None for d in dims)
        return SequenceType(
            _dtype(proto.sequence_type.elem_type), () if dims == [] else shared or None
        )
    return UNKNOWN if kind is None else opaque_type(proto)


def opaque_type(proto: TypeProto) -> OpaqueType:
    """A type that loco does not look into, such as a map."""
    kind = str(proto.WhichOneof("value")).removesuffix("_type")
    return OpaqueType(kind, proto.SerializeToString(deterministic=True))


def _dtype(proto: TypeProto) -> DType | None:
    code = proto.tensor_type.elem_type
    return from_onnx(code) if code else None


def tensor_part(proto: TypeProto) -> TypeProto.Tensor:
    """The tensor type itself, or the one inside a sequence or optional."""
    while (kind := proto.WhichOneof("value")) in ("sequence_type", "optional_type"):
        proto = getattr(proto, str(kind)).elem_type
    return proto.tensor_type


def forget_dims(infos: Iterable[ValueInfoProto]) -> None:
    """Clear the sizes in annotations, and keep their ranks."""
    for info in infos:
        for dim in tensor_part(info.type).shape.dim:
            dim.ClearField("value")


def write_type(
    type_: Type, proto: TypeProto | None = None, spell: Callable[[Dim], str] = str
) -> TypeProto | None:
    """Fill a new or given proto with a type. None if too little is known: ONNX needs a dtype."""
    proto = TypeProto() if proto is None else proto
    if isinstance(type_, OpaqueType):
        if not isinstance(type_.detail, bytes):
            return None
        proto.MergeFromString(type_.detail)
        return proto
    if isinstance(type_, OptionalType):
        return write_type(type_.element, proto.optional_type.elem_type, spell) and proto
    if type_.dtype is None:
        return None
    dims: Sequence[Dim | None] | None
    if isinstance(type_, SequenceType):
        tensor, dims = proto.sequence_type.elem_type.tensor_type, type_.dims
    else:
        tensor, dims = proto.tensor_type, type_.known_dims
    tensor.elem_type = to_onnx(type_.dtype)
    if dims is not None:
        tensor.shape.SetInParent()
        add = tensor.shape.dim.add
        for dim in dims:
            if isinstance(dim, int):
                add().dim_value = dim
            elif dim is None:
                add()
            else:
                add().dim_param = spell(dim)
    return proto
