"""Mixtures of experts."""

from loco import Context, Results, ShapeError, ShapeInferenceRule, Value, op
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.ops.base import OnnxOp
from loco.symbolic import product


@op(MICROSOFT, family=True, kw_only=True)
class Mixture(OnnxOp):
    """Sends each token through the `k` small networks that its router scores highest."""

    activation_alpha: float = 1.0
    activation_beta: float = 0.0
    activation_type: str = "relu"
    k: int = 1
    normalize_routing_weights: int = 0
    swiglu_fusion: int = 0
    swiglu_limit: float | None = None
    swiglu_limit_after_activation: int = 0
    use_sparse_mixer: int = 0


@op(MICROSOFT)
class MoE(Mixture):
    x: Value
    router_probs: Value
    fc1_experts_weights: Value
    fc1_experts_bias: Value | None
    fc2_experts_weights: Value
    fc2_experts_bias: Value | None = None
    fc3_experts_weights: Value | None = None
    fc3_experts_bias: Value | None = None


@op(MICROSOFT)
class QMoE(Mixture):
    x: Value
    router_probs: Value
    fc1_experts_weights: Value
    fc1_scales: Value | None
    fc1_experts_bias: Value | None
    fc2_experts_weights: Value
    fc2_scales: Value | None = None
    fc2_experts_bias: Value | None = None
    fc3_experts_weights: Value | None = None
    fc3_scales: Value | None = None
    fc3_experts_bias: Value | None = None
    fc1_zero_points: Value | None = None
    fc2_zero_points: Value | None = None
    fc3_zero_points: Value | None = None
    router_weights: Value | None = None
    fc1_global_scale: Value | None = None
    fc2_global_scale: Value | None = None
    fc1_act_scale: Value | None = None
    fc2_act_scale: Value | None = None
    fc1_act_block_scale: Value | None = None
    fc2_act_block_scale: Value | None = None
    accuracy_level: int = 0
    block_size: int | None = None
    expert_weight_bits: int = 4
    fc1_expert_weight_bits: int | None = None
    fc2_expert_weight_bits: int | None = None
    fc3_expert_weight_bits: int | None = None
    quant_type: str = "int"
    weights_prepacked: int = -1


class ExpertRules(ShapeInferenceRule, dialect=MICROSOFT):
    def visit_Mixture(self, node: MoE | QMoE, context: Context) -> Results:
        x = context.tensor(node.x)
        if x.known_dims is not None:
            if x.rank not in (2, 3):
                raise ShapeError(f"the input must have rank 2 or 3, not {x.rank}")
            tokens, _ = context.dims(node.router_probs, rank=2)
            context.unify(product(x.dims[:-1]), tokens, "the token counts of input and router")
        return x.with_dims(x.known_dims)
