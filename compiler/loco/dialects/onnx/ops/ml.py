"""The domain `ai.onnx.ml`."""

from collections.abc import Sequence

import onnx

from loco import (
    Context,
    Dialect,
    Dim,
    DType,
    Results,
    ShapeError,
    Tensor,
    TensorType,
    Value,
    float32,
    int64,
    op,
    string,
)
from loco.dialects.onnx.dtypes import from_onnx, to_onnx
from loco.dialects.onnx.ops.base import Floats, Ints, OnnxNode, OnnxOp, OnnxRule, choice
from loco.dialects.onnx.type_protos import opaque_type
from loco.symbolic import product
from loco.types import OpaqueType

ML = Dialect("ai.onnx.ml")
Strings = tuple[str, ...]

_TREE = (
    "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates "
    "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "
    "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform"
)
_SVM = "coefficients kernel_params kernel_type post_transform rho support_vectors"


@op(ML, family=True)
class Transformer(OnnxOp):
    """One input and one output, by default of the same type."""

    x: Value


@op(ML)
class Binarizer(Transformer):
    passes_through = "threshold"


@op(ML)
class Imputer(Transformer):
    passes_through = (
        "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"
    )


@op(ML)
class Normalizer(Transformer):
    passes_through = "norm"


@op(ML)
class Scaler(Transformer):
    passes_through = "offset scale"


@op(ML)
class CategoryMapper(Transformer):
    passes_through = "cats_int64s cats_strings default_int64 default_string"


@op(ML)
class LabelEncoder(Transformer):
    passes_through = (
        "classes_strings default_float default_int64 default_string default_tensor keys_floats "
        "keys_int64s keys_strings keys_tensor"
    )
    values_floats: Floats = ()
    values_int64s: Ints = ()
    values_strings: Strings = ()
    values_tensor: Tensor | None = None


@op(ML)
class OneHotEncoder(Transformer):
    passes_through = "zeros"
    cats_int64s: Ints = ()
    cats_strings: Strings = ()


@op(ML)
class ArrayFeatureExtractor(Transformer):
    indices: Value


@op(ML)
class CastMap(Transformer):
    cast_to: str = "TO_FLOAT"
    map_form: str = "DENSE"
    max_map: int = 1


@op(ML)
class DictVectorizer(Transformer):
    int64_vocabulary: Ints = ()
    string_vocabulary: Strings = ()


@op(ML)
class ZipMap(Transformer):
    passes_through = "classlabels_int64s"
    classlabels_strings: Strings = ()


@op(ML)
class LinearRegressor(Transformer):
    passes_through = "coefficients intercepts post_transform"
    targets: int = 1


@op(ML)
class SVMRegressor(Transformer):
    passes_through = f"{_SVM} n_supports one_class"


@op(ML)
class TreeEnsembleRegressor(Transformer):
    passes_through = (
        f"{_TREE} aggregate_function target_ids target_nodeids target_treeids target_weights "
        "target_weights_as_tensor"
    )
    n_targets: int | None = None


@op(ML)
class TreeEnsemble(Transformer):
    passes_through = (
        "aggregate_function leaf_targetids leaf_weights membership_values nodes_falseleafs "
        "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "
        "nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots"
    )
    n_targets: int | None = None


@op(ML)
class FeatureVectorizer(OnnxOp):
    inputs: Sequence[Value]
    inputdimensions: Ints = ()


@op(ML, family=True)
class Classifier(OnnxNode):
    """Gives a label and the scores for each row."""

    x: Value
    classlabels_int64s: Ints = ()
    classlabels_ints: Ints = ()
    classlabels_strings: Strings = ()


@op(ML)
class LinearClassifier(Classifier):
    passes_through = "coefficients multi_class post_transform"
    intercepts: Floats = ()


@op(ML)
class SVMClassifier(Classifier):
    passes_through = f"{_SVM} prob_b"
    prob_a: Floats = ()
    vectors_per_class: Ints = ()


@op(ML)
class TreeEnsembleClassifier(Classifier):
    passes_through = (
        f"{_TREE} class_ids class_nodeids class_treeids class_weights class_weights_as_tensor"
    )


def _rows(context: Context, x: Value) -> Dim:
    """The number of samples. A vector is one sample."""
    dims = context.tensor(x).known_dims
    return context.fresh() if dims is None else dims[0] if len(dims) > 1 else 1


def _other_label_dtype(dtype: DType | None) -> DType | None:
    return None if dtype is None else int64 if dtype is string else string


def _score_count(node: Classifier, context: Context) -> Dim:
    classes = len(node.classlabels_strings or node.classlabels_ints or node.classlabels_int64s)
    if isinstance(node, LinearClassifier) and node.intercepts:
        return 2 if len(node.intercepts) == 1 and classes == 2 else len(node.intercepts)
    if (
        isinstance(node, SVMClassifier)
        and node.vectors_per_class
        and not node.prob_a
        and classes > 2
    ):
        return classes * (classes - 1) // 2  # one score for each pair of classes
    return classes if classes > 1 else context.fresh()


class MlRules(OnnxRule, dialect=ML):
    def visit_Transformer(self, node: Transformer, context: Context) -> Results:
        return context.tensor(node.x)

    def visit_Normalizer(self, node: Transformer, context: Context) -> Results:
        return context.tensor(node.x).with_dtype(float32)

    visit_Scaler = visit_Normalizer

    def visit_CategoryMapper(self, node: CategoryMapper, context: Context) -> Results:
        x = context.tensor(node.x)
        return x.with_dtype(_other_label_dtype(x.dtype))

    def visit_LabelEncoder(self, node: LabelEncoder, context: Context) -> Results:
        x = context.tensor(node.x)
        if node.values_tensor is not None:
            return x.with_dtype(node.values_tensor.dtype)
        tables = (
            (float32, node.values_floats),
            (int64, node.values_int64s),
            (string, node.values_strings),
        )
        return x.with_dtype(
            next((t for t, values in tables if values), _other_label_dtype(x.dtype))
        )

    def visit_OneHotEncoder(self, node: OneHotEncoder, context: Context) -> Results:
        return TensorType(
            float32, (*context.dims(node.x), len(node.cats_int64s or node.cats_strings))
        )

    def visit_ArrayFeatureExtractor(self, node: ArrayFeatureExtractor, context: Context) -> Results:
        x = context.tensor(node.x)
        return x.with_dims((*(x.dims[:-1] or (1,)), product(context.dims(node.indices))))

    def visit_CastMap(self, node: CastMap, context: Context) -> Results:
        dtypes = {"TO_FLOAT": float32, "TO_INT64": int64, "TO_STRING": string}
        dtype = dtypes[choice(node.cast_to, list(dtypes), "cast_to")]
        return TensorType(dtype, (1, context.fresh() if node.map_form == "DENSE" else node.max_map))

    def visit_DictVectorizer(self, node: DictVectorizer, context: Context) -> Results:
        x, code = context.type(node.x), 0
        if isinstance(x, OpaqueType) and isinstance(x.detail, bytes):
            code = onnx.TypeProto.FromString(x.detail).map_type.value_type.tensor_type.elem_type
        words = len(node.int64_vocabulary or node.string_vocabulary)
        return TensorType(from_onnx(code) if code else None, (1, words))

    def visit_ZipMap(self, node: ZipMap, context: Context) -> Results:
        proto = onnx.TypeProto()
        entry = proto.sequence_type.elem_type.map_type
        entry.key_type = to_onnx(string if node.classlabels_strings else int64)
        entry.value_type.tensor_type.elem_type = to_onnx(float32)
        return opaque_type(proto)

    def visit_LinearRegressor(self, node: LinearRegressor, context: Context) -> Results:
        return TensorType(float32, (_rows(context, node.x), node.targets))

    def visit_SVMRegressor(self, node: SVMRegressor, context: Context) -> Results:
        return TensorType(float32, (_rows(context, node.x), 1))

    def visit_TreeEnsembleRegressor(self, node: TreeEnsembleRegressor, context: Context) -> Results:
        return TensorType(float32, (_rows(context, node.x), node.n_targets or context.fresh()))

    def visit_TreeEnsemble(self, node: TreeEnsemble, context: Context) -> Results:
        return TensorType(
            context.dtype(node.x), (_rows(context, node.x), node.n_targets or context.fresh())
        )

    def visit_FeatureVectorizer(self, node: FeatureVectorizer, context: Context) -> Results:
        if not node.inputs:
            raise ShapeError("there must be at least one input")
        return TensorType(float32, (_rows(context, node.inputs[0]), sum(node.inputdimensions)))

    def visit_Classifier(self, node: Classifier, context: Context) -> Results:
        rows = _rows(context, node.x)
        labels = TensorType(string if node.classlabels_strings else int64, [rows])
        return labels, TensorType(float32, (rows, _score_count(node, context)))
