"""Convolution, pooling and resizing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from loco import shapes
from loco.dialects.canonical.builder.manipulation import Axes
from loco.dialects.canonical.builder.reductions import ReductionFunctions
from loco.dialects.canonical.builder.var import Size, Var
from loco.dialects.canonical.convolution import AvgPool, Conv, ConvTranspose, MaxPool, PerAxis
from loco.dialects.canonical.resizing import RADII, Interpolation, Resize, tap_weights
from loco.errors import Declined, ShapeError
from loco.shapes.windows import Rounding, unpadded
from loco.symbolic import Dim, maximum, product
from loco.types.dtypes import float32, int64

Steps: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | tuple[Dim, Dim]] | Literal["valid", "same", "same_lower"]
_Pairs: TypeAlias = tuple[tuple[Dim, Dim], ...]


class WindowFunctions(ReductionFunctions):
    """Images have the axes (batch, channels, *lengths), with any number of lengths.

    `stride` and `dilation` are one number, or one for each length. So is `padding`, whose entries
    may also be pairs of (before, after). With "same" only the stride shrinks an axis, and any odd
    cell goes last; with "same_lower" it goes first.
    """

    def conv(
        self,
        x: Var,
        filters: Var,
        bias: Var | None = None,
        *,
        stride: Steps = 1,
        padding: Padding = 0,
        dilation: Steps = 1,
        groups: int = 1,
    ) -> Var:
        """Cross-correlate with filters of shape (channels out, channels in / groups, *sizes).

        The padding may be formulas, and crops where it is negative.
        """
        filters, bias = self.asarray(filters), None if bias is None else self.asarray(bias)
        pad = padding if isinstance(padding, str) else _pairs(padding, _spatial_rank(x, filters))
        if not isinstance(pad, str) and not _is_plain(pad):
            x, pad = self.pad(x, [(0, 0), (0, 0), *pad]), "valid"
        return self.call(Conv, x, filters, bias, groups=groups, **_geometry(stride, pad, dilation))

    def depthwise_conv(self, x: Var, filters: Var, bias: Var | None = None, **geometry: Any) -> Var:
        """`conv` with a group for each channel, also if the number of channels is a formula."""
        batch, channels, *lengths = x.shape
        if isinstance(channels, int):
            return self.conv(x, filters, bias, groups=max(channels, 1), **geometry)
        count, _, *sizes = filters.shape
        share = shapes.divide_evenly(self.reasoner, count, channels, "the filter count")
        taps = product(sizes)
        # Filters that each pick one tap lay the patches out, whatever channel they come from.
        pickers = self.eye(taps, dtype=x.dtype).reshape(taps, 1, *sizes)
        patches = self.conv(x.reshape(batch * channels, 1, *lengths), pickers, **geometry)
        counts = patches.shape[2:]
        columns = patches.reshape(batch, channels, taps, product(counts))
        result = (filters.reshape(channels, share, taps) @ columns).reshape(batch, count, *counts)
        return result if bias is None else result + self.expand_dims(bias, range(1, x.ndim - 1))

    def conv_transpose(
        self,
        x: Var,
        filters: Var,
        bias: Var | None = None,
        *,
        stride: Steps = 1,
        padding: Padding = 0,
        output_padding: Steps = 0,
        dilation: Steps = 1,
        groups: int = 1,
    ) -> Var:
        """Spread each cell over filters of shape (channels in, channels out / groups, *sizes).

        Here the padding crops, or lengthens where it is negative, and "same" gives `stride` times
        the length. `output_padding` lengthens each axis at its end.
        """
        filters, bias = self.asarray(filters), None if bias is None else self.asarray(bias)
        rank = _spatial_rank(x, filters)
        if padding in ("same", "same_lower"):
            excess = [w.extent - w.stride for w in unpadded(filters.shape[2:], stride, dilation)]
            halves = [maximum(n + (padding == "same_lower"), 0) // 2 for n in excess]
            padding = [(half, n - half) for n, half in zip(excess, halves, strict=True)]
        given = _pairs(0 if padding == "valid" else padding, rank)
        extras = shapes.per_axis(output_padding, rank, "output_padding")
        ends = [(before, after - n) for (before, after), n in zip(given, extras, strict=True)]
        crop = tuple((before, maximum(after, 0)) for before, after in ends)
        if _is_plain(crop) and all(isinstance(after, int) for _, after in ends):
            growth = tuple(maximum(-after, 0) for _, after in ends)
            options = _geometry(stride, crop, dilation) | {"groups": groups}
            return self.call(ConvTranspose, x, filters, bias, output_padding=growth, **options)
        whole = self.conv_transpose(x, filters, stride=stride, dilation=dilation, groups=groups)
        result = self.pad(whole, [(0, 0), (0, 0), *[(-before, -after) for before, after in ends]])
        return result if bias is None else result + self.expand_dims(bias, range(1, rank + 1))

    def max_pool(
        self,
        x: Var,
        window: Steps,
        *,
        stride: Steps = 1,
        padding: Padding = 0,
        dilation: Steps = 1,
        rounding: Rounding = "floor",
    ) -> Var:
        """The greatest cell of each window. `rounding` says whether a last one may overhang."""
        return self.call(MaxPool, x, **_pooling(x, window, stride, padding, dilation, rounding))

    def avg_pool(
        self,
        x: Var,
        window: Steps,
        *,
        stride: Steps = 1,
        padding: Padding = 0,
        dilation: Steps = 1,
        rounding: Rounding = "floor",
        count_padding: bool = False,
    ) -> Var:
        """The mean of each window. With `count_padding`, the padding takes part as zeros."""
        options = _pooling(x, window, stride, padding, dilation, rounding)
        return self.call(AvgPool, x, count_padding=count_padding, **options)

    def resize(
        self,
        x: Var,
        sizes: Var | Sequence[Size] | None = None,
        *,
        scales: Var | Sequence[float] | None = None,
        axes: Axes | None = None,
        mode: Interpolation = "nearest",
        **options: Any,
    ) -> Var:
        """Resample `axes`, by default the last ones, to `sizes` or by `scales`.

        The options are the further fields of `Resize`, such as `coordinates` and `antialias`.
        """
        lengths = None if sizes is None else self._var(self._vector(sizes))
        factors = None if scales is None else self.asarray(scales, float32)
        if axes is None:
            given = factors if lengths is None else lengths
            if given is None:
                raise ShapeError("either sizes or scales must be given")
            if not isinstance(count := given.size, int):
                raise Declined("the number of axes is not known")
            axes = range(x.ndim - count, x.ndim)
        chosen = tuple(axes) if isinstance(axes, Sequence) else (axes,)
        return self.call(Resize, x, chosen, lengths, factors, mode=mode, **options)

    def interpolation_taps(self, points: Var, mode: str = "linear") -> list[tuple[Var, Var]]:
        """The cells that make up the values at points on an axis: an index and a weight for each.

        The indices may lie past the axis's ends. With "nearest", halves round to even.
        """
        if mode == "nearest":
            return [(self.round(points).astype(int64), self.asarray(1, points.dtype))]
        below, radius = self.floor(points), RADII[mode]
        first, fraction = below.astype(int64), points - below
        return [
            (first + step if step else first, tap_weights(points.builder, fraction - step, mode))
            for step in range(1 - radius, radius + 1)
        ]

    def depth_to_space(
        self, x: Var, block: int, *, channel_axis: int = 1, blocks_first: bool = True
    ) -> Var:
        """Move channels into square blocks of a batch of images.

        Args:
            blocks_first: Whether a channel's place in the block varies slower than its depth.
        """
        sizes, shallow, deep = self._blocks(
            x, block, channel_axis, blocks_first, shapes.unfold_blocks
        )
        return self._regrouped(x, sizes, deep, shallow)

    def space_to_depth(
        self, x: Var, block: int, *, channel_axis: int = 1, blocks_first: bool = True
    ) -> Var:
        """The inverse of `depth_to_space`."""
        sizes, shallow, deep = self._blocks(
            x, block, channel_axis, blocks_first, shapes.fold_blocks
        )
        return self._regrouped(x, sizes, shallow, deep)

    def _blocks(
        self,
        x: Var,
        block: int,
        channel_axis: int,
        blocks_first: bool,
        move: Callable[..., shapes.Dims],
    ) -> tuple[dict[str, Dim], list[str], list[str]]:
        """The size of each factor, and the factors of each axis with blocks in space and depth."""
        dims, at = self.reasoner.dims(x.value, 4), shapes.normalize_axis(channel_axis, 4)
        space = [axis for axis in (1, 2, 3) if axis != at]
        moved = move(self.reasoner, dims, space, [block, block], at)
        wide, narrow = (dims, moved) if move is shapes.fold_blocks else (moved, dims)
        sizes = {"n": dims[0], "c": wide[at], "h": narrow[space[0]], "w": narrow[space[1]]}
        shallow, deep = ["n", "hy", "wx"], ["n", "h", "w"]
        shallow.insert(at, "c")
        deep.insert(at, "yxc" if blocks_first else "cyx")
        return sizes | {"y": block, "x": block}, shallow, deep

    def _regrouped(self, x: Var, sizes: dict[str, Dim], old: list[str], new: list[str]) -> Var:
        """Split each axis into the factors that `old` spells, and join them as `new` does."""
        before, after = "".join(old), "".join(new)
        moved = self.permute_dims(x.reshape([sizes[f] for f in before]), map(before.index, after))
        return moved.reshape([product(sizes[factor] for factor in axis) for axis in new])


def _spatial_rank(x: Var, filters: Var) -> int:
    return (x if filters.tensor.known_dims is None else filters).ndim - 2


def _pairs(padding: Padding, rank: int) -> _Pairs:
    if isinstance(padding, str):
        raise ShapeError(f"padding must be amounts, valid, same or same_lower, not {padding!r}")
    entries: Sequence[Any] = padding if isinstance(padding, Sequence) else [padding] * rank
    if len(entries) != rank:
        raise ShapeError(f"padding needs {rank} entries, not {len(entries)}")
    return tuple((e[0], e[1]) if isinstance(e, Sequence) else (e, e) for e in entries)


def _is_plain(pairs: _Pairs) -> bool:
    """Whether the amounts can be an attribute."""
    return all(isinstance(amount, int) and amount >= 0 for pair in pairs for amount in pair)


def _steps(steps: Steps) -> PerAxis:
    return tuple(steps) if isinstance(steps, Sequence) else steps


def _geometry(stride: Steps, pad: _Pairs | str, dilation: Steps) -> dict[str, Any]:
    is_bare = not isinstance(pad, str) and all(pair == (0, 0) for pair in pad)
    pad = "valid" if is_bare else pad
    return {"stride": _steps(stride), "pad": pad, "dilation": _steps(dilation)}


def _pooling(
    x: Var, window: Steps, stride: Steps, padding: Padding, dilation: Steps, rounding: Rounding
) -> dict[str, Any]:
    sizes = tuple(window) if isinstance(window, Sequence) else (window,) * (x.ndim - 2)
    pad = padding if isinstance(padding, str) else _pairs(padding, len(sizes))
    return {"window": sizes, "rounding": rounding, **_geometry(stride, pad, dilation)}
