"""Activations and norms."""

from __future__ import annotations

from loco.dialects.canonical import activations, norms
from loco.dialects.canonical.builder.manipulation import Axes
from loco.dialects.canonical.builder.reductions import ReductionFunctions
from loco.dialects.canonical.builder.var import Operand, Var


class LayerFunctions(ReductionFunctions):
    """Activations and norms. They take floats, and the result has the dtype of `x`."""

    def gelu(self, x: Var, *, approximate: bool = False) -> Var:
        """`x` times the normal distribution function, which `approximate` takes from tanh."""
        return self.call(activations.Gelu, x, approximate)

    def silu(self, x: Var, *, alpha: float = 1.0) -> Var:
        """`x * sigmoid(alpha * x)`, also called swish."""
        return self.call(activations.Silu, x, float(alpha))

    def leaky_relu(self, x: Var, alpha: float = 0.01) -> Var:
        """`alpha * x` below 0, and `x` elsewhere."""
        return self.call(activations.LeakyRelu, x, float(alpha))

    def elu(self, x: Var, alpha: float = 1.0) -> Var:
        """`alpha * (exp(x) - 1)` below 0, and `x` elsewhere."""
        return self.call(activations.Elu, x, float(alpha))

    def selu(
        self, x: Var, alpha: float = activations.SELU_ALPHA, gamma: float = activations.SELU_GAMMA
    ) -> Var:
        """`gamma * elu(x, alpha)`."""
        return self.call(activations.Selu, x, float(alpha), float(gamma))

    def softplus(self, x: Var) -> Var:
        """`log(1 + exp(x))`, without overflow."""
        return self.call(activations.Softplus, x)

    def softsign(self, x: Var) -> Var:
        """`x / (1 + abs(x))`."""
        return x / (1 + abs(x))

    def mish(self, x: Var) -> Var:
        """`x * tanh(softplus(x))`."""
        return self.call(activations.Mish, x)

    def hard_tanh(self, x: Var, min: float = -1.0, max: float = 1.0) -> Var:
        """`clip` between two fixed limits, as one node."""
        return self.call(activations.HardTanh, x, float(min), float(max))

    def hard_sigmoid(self, x: Var, alpha: float = 1 / 6, beta: float = 0.5) -> Var:
        """`alpha * x + beta`, moved between 0 and 1."""
        return self.call(activations.HardSigmoid, x, float(alpha), float(beta))

    def hard_swish(self, x: Var) -> Var:
        """`x * hard_sigmoid(x)`."""
        return self.call(activations.HardSwish, x)

    def log_softmax(self, x: Var, *, axis: int = -1) -> Var:
        """The logarithm of `softmax`, without underflow."""
        return self.call(activations.LogSoftmax, x, axis)

    def logsumexp(self, x: Var, *, axis: Axes | None = None, keepdims: bool = False) -> Var:
        """`log(sum(exp(x)))`, without overflow."""
        wide = self.widened(x)
        peak = self.max(wide, axis=axis, keepdims=True)
        shift = self.where(self.isfinite(peak), peak, 0)
        total = self.log(self.sum(self.exp(wide - shift), axis=axis, keepdims=True)) + shift
        return (total if keepdims else self.squeeze(total, axis)).astype(x.dtype)

    def layer_norm(
        self,
        x: Var,
        scale: Operand | None = None,
        bias: Operand | None = None,
        *,
        axis: int = -1,
        epsilon: float = 1e-5,
    ) -> Var:
        """Mean 0 and variance 1 over the axes from `axis` on, times `scale`, plus `bias`."""
        return self.call(norms.LayerNorm, x, *self._weights(x, scale, bias), axis, float(epsilon))

    def rms_norm(
        self, x: Var, scale: Operand | None = None, *, axis: int = -1, epsilon: float = 1e-5
    ) -> Var:
        """A root mean square of 1 over the axes from `axis` on, times `scale`."""
        return self.call(norms.RMSNorm, x, *self._weights(x, scale), axis, float(epsilon))

    def group_norm(
        self,
        x: Var,
        scale: Operand | None = None,
        bias: Operand | None = None,
        *,
        groups: int | None,
        epsilon: float = 1e-5,
    ) -> Var:
        """Mean 0 and variance 1 in each group of channels (axis 1), or with None in each channel.

        `scale` and `bias` have an element for each channel.
        """
        return self.call(norms.GroupNorm, x, *self._weights(x, scale, bias), groups, float(epsilon))

    def batch_norm(
        self,
        x: Var,
        mean: Operand,
        variance: Operand,
        scale: Operand | None = None,
        bias: Operand | None = None,
        *,
        axis: int = 1,
        epsilon: float = 1e-5,
    ) -> Var:
        """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with vectors along `axis`."""
        vectors = self._weights(x, mean, variance, scale, bias)
        return self.call(norms.BatchNorm, x, *vectors, axis, float(epsilon))

    def local_response_norm(
        self,
        x: Var,
        size: int,
        *,
        alpha: float = 1e-4,
        beta: float = 0.75,
        bias: float = 1.0,
        axis: int = 1,
    ) -> Var:
        """`x / (bias + alpha * m) ** beta`, where `m` is the mean square of `size` neighbours."""
        return self.call(norms.LocalResponseNorm, x, size, *map(float, (alpha, beta, bias)), axis)

    def _weights(self, x: Var, *given: Operand | None) -> list[Var | None]:
        return [w if isinstance(w, Var | None) else self.asarray(w, x.dtype) for w in given]
