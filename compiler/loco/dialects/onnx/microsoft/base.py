"""The dialect of onnxruntime's own ops."""

from loco import Dialect

MICROSOFT = Dialect("com.microsoft")
