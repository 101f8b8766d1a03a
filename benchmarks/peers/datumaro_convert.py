"""Datumaro's conversion of YOLO or VOC to TFRecord, images included."""

import importlib
import sys
from pathlib import Path

# It is installed apart, since other peers would start more slowly if they found pandas.
sys.path.insert(0, str(Path(__file__).parents[2] / "build" / "datumaro"))

layout, raw, out = sys.argv[1:]
dataset = importlib.import_module("datumaro").Dataset.import_from(raw, layout)
dataset.export(out, "tf_detection_api", save_media=True)
