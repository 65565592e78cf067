"""Ops that pick the best of many boxes."""

import loco
from loco import Context, Results, TensorType, Value, op, shapes
from loco.dialects.tflite.ops.base import TFLITE, TFLiteNode, sizes


@op(TFLITE, family=True)
class Suppression(TFLiteNode):
    """Non-maximum suppression. The results are padded to `max_output_size`, and end in a count."""

    boxes: Value
    scores: Value
    max_output_size: Value
    iou_threshold: Value
    score_threshold: Value


@op(TFLITE, results=2)
class NonMaxSuppressionV4(Suppression):
    pass


@op(TFLITE, results=3)
class NonMaxSuppressionV5(Suppression):
    soft_nms_sigma: Value


@op(TFLITE, results=4)
class TFLiteDetectionPostProcess(TFLiteNode):
    """The custom op that ends SSD detectors. It gives boxes, classes, scores and their count."""

    box_encodings: Value
    class_predictions: Value
    anchors: Value
    max_detections: int
    max_classes_per_detection: int
    options: bytes = b""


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
