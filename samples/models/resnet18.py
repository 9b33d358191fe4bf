"""Classifies an image with ResNet-18, on the backend that TENON_BACKEND selects."""

import argparse
import importlib
from pathlib import Path
from typing import Any

import numpy
from published import model_config, model_file

import tenon
from tenon import Tensor, nn
from tenon.nn import functional as F


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet18(nn.Module):
    """Its parameters have the names that timm and torchvision give them."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, classes)

    def forward(self, x: Tensor) -> Any:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


def read_pixels(path: Path) -> Tensor:
    """Bytes, as [height, width, 3]."""
    if path.suffix == ".npy":
        pixels = numpy.load(path, allow_pickle=False)
    else:
        with importlib.import_module("PIL.Image").open(path) as image:
            pixels = numpy.array(image.convert("RGB"))
    if pixels.dtype != numpy.uint8 or pixels.shape[2:] != (3,) or pixels.size == 0:
        raise ValueError(f"needs uint8 [height, width, 3], not {pixels.dtype} {list(pixels.shape)}")
    return tenon.tensor(pixels)


def prepared(pixels: Tensor, size: int, recipe: dict[str, Any]) -> Tensor:
    """A batch of one: the centre of the image, scaled and normalised as the model was trained."""
    height, width, _ = pixels.shape
    side = max(1, round(min(height, width) * recipe["crop_pct"]))
    centre = pixels.narrow(0, (height - side) // 2, side).narrow(1, (width - side) // 2, side)
    batch = centre.permute(2, 0, 1)[None] / 255
    batch = F.interpolate(batch, size, mode=recipe["interpolation"], antialias=True).clamp(0, 1)
    mean, deviation = (tenon.tensor(recipe[name]).view(3, 1, 1) for name in ("mean", "std"))
    return (batch - mean) / deviation


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "image", type=Path, help="what Pillow can read, or a .npy file of RGB bytes"
    )
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a hub id or a folder")
    parser.add_argument("--labels", help="a hub id or a folder whose config.json has id2label")
    parser.add_argument("--size", type=int, default=224, help="the side that the model sees")
    parser.add_argument("--logits", type=Path, help="a safetensors file to save them in")
    options = parser.parse_args()
    if options.size < 1:
        parser.error("the size has to be positive")
    try:
        pixels = read_pixels(options.image)
    except (OSError, ValueError, ImportError) as error:
        parser.error(f"cannot read {options.image}: {error}")

    config = model_config(options.model)
    if config.get("architecture") != "resnet18":
        raise SystemExit(f"{options.model} is no ResNet-18 in timm's format")
    labels = model_config(options.labels).get("id2label", {}) if options.labels else {}
    model = ResNet18(config["num_classes"]).eval()
    model.load_state_dict(tenon.load(model_file(options.model, "model.safetensors")))

    with tenon.inference_mode():
        logits = model(prepared(pixels, options.size, config["pretrained_cfg"]))[0]
        probabilities, classes = logits.softmax(0).topk(min(5, len(logits)))
    for probability, number in zip(probabilities.tolist(), classes.tolist(), strict=True):
        print(f"{probability:6.1%}  class {number}  {labels.get(str(number), '')}".rstrip())
    if options.logits:
        tenon.save({"logits": logits}, options.logits)


if __name__ == "__main__":
    main()
