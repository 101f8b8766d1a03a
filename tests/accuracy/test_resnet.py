"""A trained network as the judge of labels, channel order and normalisation: make test-accuracy."""

import numpy as np
import pytest
from PIL import Image

from dataprep.converters import convert
from dataprep.readers import ImageNetReader

pytestmark = pytest.mark.filterwarnings("ignore:::huggingface_hub")


@pytest.fixture(scope="module")
def classify(torch):
    """ResNet-18, written out here since timm would bring in torchvision."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    weights, nn = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")), torch.nn.functional

    def convolve(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        x = nn.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return nn.batch_norm(
            x, *(weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        )

    def forward(images):
        x = nn.max_pool2d(convolve(torch.as_tensor(images), "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in (f"layer{layer}.{number}" for layer in range(1, 5) for number in range(2)):
            halves = f"{block}.downsample.0.weight" in weights
            y = convolve(x, f"{block}.conv1", f"{block}.bn1", 1 + halves).relu()
            shortcut = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
            x = (convolve(y, f"{block}.conv2", f"{block}.bn2") + shortcut).relu()
        return nn.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"]).argmax(1).numpy()

    return forward


@pytest.fixture(scope="module")
def pillow_top1(classify, samples):
    raw = samples / "imagenet"
    synsets = sorted(line.split()[0] for line in (raw / "LOC_synset_mapping.txt").read_text().splitlines())
    labelled = [(path, path.parent.name) for path in raw.glob("train/*/*")]
    labelled += zip(
        sorted((raw / "validation").iterdir()), (raw / "synset_labels.txt").read_text().split(), strict=True
    )
    hits = []
    for path, synset in labelled:
        with Image.open(path) as image:
            size = [int(side * 256 / min(image.size)) for side in image.size]
            pixels = np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR)) / 255
        top, left = ((side - 224) // 2 for side in pixels.shape[:2])
        crop = (pixels[top : top + 224, left : left + 224] - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        hits.append(classify(crop.transpose(2, 0, 1)[None].astype(np.float32))[0] == synsets.index(synset))
    assert np.mean(hits) > 0.6
    return np.mean(hits)


@pytest.mark.parametrize("backend", ["dali", "cpu"])
@pytest.mark.parametrize("options", [{"format": "tfrecord"}, {"format": "ofrecord"}, {"size": 256}], ids=str)
def test_top1_is_pillows(options, backend, classify, pillow_top1, samples, out):
    convert("imagenet", samples / "imagenet", out, **options)
    hits = []
    for split in ("train", "val"):
        reader = ImageNetReader(
            out, split, batch_size=32, training=False, recipe="torchvision", backend=backend, output="numpy"
        )
        hits += [hit for batch in reader for hit in (classify(batch["image"]) == batch["label"])[batch["valid"]]]
    print(f"top-1 {np.mean(hits):.1%}, with Pillow {pillow_top1:.1%}")
    assert len(hits) == 251
    assert abs(np.mean(hits) - pillow_top1) <= 0.02
