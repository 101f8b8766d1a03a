"""Runs Model Garden's COCO converter unchanged, with its own flags."""

import importlib
import importlib.util
import sys

# An empty stand-in for the package, whose __init__ imports every model and their dependencies.
spec = importlib.util.find_spec("official.vision")
assert spec is not None
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
converter = importlib.import_module("official.vision.data.create_coco_tf_record")

if __name__ == "__main__":
    converter.app.run(converter.main)
