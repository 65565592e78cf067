"""Ops that pick the best of many boxes."""

import numpy as np

import loco
from loco import (
    Builder,
    Context,
    Declined,
    Dim,
    Expanded,
    Results,
    TensorType,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import TFLITE, TFLiteNode, scalar, sizes
from loco.symbolic import minimum


@op(TFLITE, family=True)
class Ranking(TFLiteNode):
    """An op that takes boxes by falling score."""

    @property
    def is_approximate(self) -> bool:
        """LiteRT takes boxes of equal score in no fixed order."""
        return True


@op(TFLITE, family=True)
class Suppression(Ranking):
    """Non-maximum suppression. The results are padded to `max_output_size`, and end in a count."""

    boxes: Value
    scores: Value
    max_output_size: Value
    iou_threshold: Value
    score_threshold: Value

    def suppress(self, b: Builder, sigma: Var | None = None) -> tuple[Var, Var, Var]:
        """The indices of the boxes that are taken, their scores, and how many there are.

        Unlike in the canonical op, an overlap that equals the threshold suppresses. With a positive
        `sigma`, a smaller one lowers the score.
        """
        b.results_of(self)  # for what the rule requires
        # One more box, which is never taken, leaves something to pick when none is left.
        boxes = b.pad(b[self.boxes], [(0, 1), (0, 0)])
        scores = b.pad(b[self.scores], [(0, 1)], constant_values=-b.inf)
        low, high = b.minimum(boxes[:, :2], boxes[:, 2:]), b.maximum(boxes[:, :2], boxes[:, 2:])
        areas, numbers = b.prod(high - low, axis=1), b.arange(scores.size)
        limit, floor = scalar(b, self.iou_threshold), scalar(b, self.score_threshold)

        def take_best(scores: Var, _: Var) -> tuple[Var, tuple[Var, Var]]:
            best = b.argmax(scores)
            sides = b.minimum(high, high[best]) - b.maximum(low, low[best])
            shared = b.prod(b.relu(sides), axis=1)
            overlap = b.where(shared > 0, shared / (areas + areas[best] - shared), 0)
            left = scores
            if sigma is not None:
                left = b.where(sigma > 0, scores * b.exp(-0.5 / sigma * overlap * overlap), scores)
            is_out = (overlap >= limit) | (numbers == best) | ~(scores > floor)
            return b.where(is_out, -b.inf, left), (best, scores[best])

        scores = b.where(scores > floor, scores, -b.inf)
        _, (taken, found) = b.scan(take_best, scores, b.arange(*b.sizes(b[self.max_output_size])))
        is_taken = found > floor
        indices = b.where(is_taken, taken, 0).astype(loco.int32)
        return indices, b.where(is_taken, found, 0), b.sum(is_taken, dtype=loco.int32)


@op(TFLITE, results=2)
class NonMaxSuppressionV4(Suppression):
    def expand(self, b: Builder) -> Expanded:
        indices, _, count = self.suppress(b)
        return indices, count


@op(TFLITE, results=3)
class NonMaxSuppressionV5(Suppression):
    soft_nms_sigma: Value

    def expand(self, b: Builder) -> Expanded:
        return self.suppress(b, scalar(b, self.soft_nms_sigma))


@op(TFLITE, results=4)
class TFLiteDetectionPostProcess(Ranking):
    """The custom op that ends SSD detectors. It gives boxes, classes, scores and their count."""

    box_encodings: Value
    class_predictions: Value
    anchors: Value
    max_detections: int
    max_classes_per_detection: int
    options: bytes = b""
    num_classes: int = 0
    use_regular_nms: bool = False
    detections_per_class: int = 100
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.0
    y_scale: float = 0.0
    x_scale: float = 0.0
    h_scale: float = 0.0
    w_scale: float = 0.0

    def expand(self, b: Builder) -> Expanded:
        if self.num_classes < 1:
            raise Declined("the options give no number of classes")
        rows = b.results_of(self)[0].dims[1]
        corners = self._corners(b)
        scores = self.real(b, self.class_predictions)[0, :, -self.num_classes :]  # no background
        detect = self._by_class if self.use_regular_nms else self._by_box
        boxes, classes, found, count = detect(b, corners, scores)

        def padded(x: Var) -> Var:
            widths = [(0, rows - x.shape[0]), *[(0, 0)] * (x.ndim - 1)]
            return b.reshape(b.pad(x.astype(loco.float32), widths), (1, rows, *x.shape[1:]))

        return *map(padded, (corners[boxes], classes, found)), b.asarray([count], loco.float32)

    def _corners(self, b: Builder) -> Var:
        scales = np.array([self.y_scale, self.x_scale, self.h_scale, self.w_scale], np.float32)
        codes = self.real(b, self.box_encodings)[0, :, :4] / scales
        anchors = self.real(b, self.anchors)[: codes.shape[0]]
        centers = codes[:, :2] * anchors[:, 2:] + anchors[:, :2]
        halves = 0.5 * b.exp(codes[:, 2:]) * anchors[:, 2:]
        return b.concat([centers - halves, centers + halves], axis=1)

    def _suppressed(self, b: Builder, corners: Var, scores: Var, count: int) -> Var:
        """Rows of an image, a class and a box. A score that equals the threshold is enough."""
        floor = np.nextafter(np.float32(self.nms_score_threshold), np.float32(-np.inf))
        return b.non_max_suppression(
            corners[None], scores.T[None], count, self.nms_iou_threshold, floor
        )

    def _by_class(self, b: Builder, corners: Var, scores: Var) -> tuple[Var, Var, Var, Dim]:
        taken = self._suppressed(b, corners, scores, self.detections_per_class)
        classes, boxes = taken[:, 1], taken[:, 2]
        count = minimum(taken.shape[0], self.max_detections)
        found, order = b.top_k(scores[boxes, classes], count)
        return boxes[order], classes[order], found, count

    def _by_box(self, b: Builder, corners: Var, scores: Var) -> tuple[Var, Var, Var, Dim]:
        width = self.max_classes_per_detection
        best, classes = b.top_k(scores, min(width, self.num_classes))
        boxes = self._suppressed(b, corners, best[:, :1], self.max_detections)[:, 2]
        classes, found = (
            b.reshape(b.pad(x[boxes], [(0, 0), (0, width - x.shape[1])]), (boxes.size * width,))
            for x in (classes, best)
        )
        return b.repeat(boxes, width), classes, found, boxes.size


class DetectionRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Suppression(self, node: Suppression, context: Context) -> Results:
        wanted = (*context.dims(node.scores, 1), 4)
        shapes.same(context, context.dims(node.boxes, 2), wanted, "boxes and scores")
        kept = sizes(context, node.max_output_size, 1)
        scores = [TensorType(loco.float32, kept)] if isinstance(node, NonMaxSuppressionV5) else []
        return [TensorType(loco.int32, kept), *scores, TensorType(loco.int32, ())]

    def visit_TFLiteDetectionPostProcess(
        self, node: TFLiteDetectionPostProcess, context: Context
    ) -> Results:
        context.dims(node.anchors, 2)  # LiteRT does not count them
        boxes = 1, context.dims(node.box_encodings, 3)[1]
        for operand in (node.box_encodings, node.class_predictions):
            shapes.same(context, context.dims(operand, 3)[:2], boxes, "one image and its boxes")
        count = node.max_detections * node.max_classes_per_detection
        dims = (1, count, 4), (1, count), (1, count), (1,)
        return [TensorType(loco.float32, each) for each in dims]
