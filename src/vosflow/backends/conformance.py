"""Lets mypy check each built-in backend against its protocol. It is never imported."""

from vosflow.backends import protocols
from vosflow.backends.detections.conditional_rcnn import ConditionalRcnnDetector
from vosflow.backends.detections.sam2 import Sam2Detector
from vosflow.backends.flow.dis import DisFlowEstimator
from vosflow.backends.flow.ptlflow import PtlflowEstimator
from vosflow.backends.masks.deeplab import DeeplabSegmenter
from vosflow.backends.masks.passthrough import PassthroughSegmenter
from vosflow.backends.masks.sam2 import Sam2Segmenter
from vosflow.backends.reid.color_histogram import ColorHistogramEmbedder
from vosflow.backends.reid.dinov2 import Dinov2Embedder
from vosflow.backends.reid.triplet import TripletEmbedder

FLOW: list[type[protocols.FlowEstimator]] = [DisFlowEstimator, PtlflowEstimator]
DETECTIONS: list[type[protocols.ConditionalDetector]] = [Sam2Detector, ConditionalRcnnDetector]
MASKS: list[type[protocols.Segmenter]] = [Sam2Segmenter, DeeplabSegmenter, PassthroughSegmenter]
REID: list[type[protocols.ReidEmbedder]] = [Dinov2Embedder, TripletEmbedder, ColorHistogramEmbedder]
