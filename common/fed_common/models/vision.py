"""Backbones for images: any timm classifier, and GoogLeNet. Nothing here reaches the network."""

from difflib import get_close_matches
from typing import Any

import timm
from torch import Tensor, nn
from torchvision.models import GoogLeNet

from fed_common.errors import FedwardError
from fed_common.models.inputs import IMAGENET_MEAN, IMAGENET_STD
from fed_common.models.stages import pool, stage_ends
from fed_common.study.schema import Study
from fed_common.study.training import Pooling

GOOGLENET = "googlenet"
FRIENDLY_NAMES = {
    "resnet-18": "resnet18.tv_in1k",
    "efficientnet-b3": "efficientnet_b3.ra2_in1k",
    "vgg16": "vgg16.tv_in1k",
    "efficientnetv2": "tf_efficientnetv2_s.in1k",
    "resnet-rs": "resnetrs50.tf_in1k",
}


def architecture(study: Study) -> str:
    return FRIENDLY_NAMES.get(study.model.name, study.model.name)


def create_timm(study: Study, **options: Any) -> Any:
    """The study's timm model, for its size of image."""
    name = architecture(study)
    if not timm.is_model(name):
        close = get_close_matches(name, [*FRIENDLY_NAMES, GOOGLENET, *timm.list_models()], n=1)
        raise FedwardError(
            f"There is no image model named '{name}' on this machine.",
            f"Did you mean {close[0]}? If it is a plug-in, install it here."
            if close
            else f"Use a timm name or one of {', '.join(FRIENDLY_NAMES)}, or install the plug-in.",
        )
    try:
        published = timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        known = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise FedwardError(
            f"timm has no weights named '{name}'.",
            f"Use one of {', '.join(known)}." if known else "Leave out the part after the dot.",
        ) from None
    if published is not None and published.fixed_input_size:
        options["img_size"] = study.data.input_shape[-1]
    return timm.create_model(name, **options)


class _Timm(nn.Module):
    def __init__(self, study: Study, pooling: Pooling | None) -> None:
        super().__init__()
        self.net = net = create_timm(study, pretrained=False, num_classes=0)
        self.pixel_mean = net.pretrained_cfg.get("mean", IMAGENET_MEAN)
        self.pixel_std = net.pretrained_cfg.get("std", IMAGENET_STD)
        layers = [layer["module"] for layer in getattr(net, "feature_info", [])]
        if isinstance(dict(net.named_modules()).get(layers[-1] if layers else ""), nn.MaxPool2d):
            layers.pop()  # VGG lists its last pooling as if it were a stage.
        self.taps = stage_ends(range(len(layers))) if layers else []
        self.stage_ends = [f"net.{layers[tap]}" for tap in self.taps]
        self.staged = bool(layers) and hasattr(net, "forward_intermediates")
        self.pooling = pooling if self.staged else None
        if self.pooling:
            self.taps = self.taps[: self.pooling.depth]
            net.prune_intermediate_layers(self.taps[-1:], prune_norm=True, prune_head=True)
            if hasattr(net, "pre_logits"):
                net.pre_logits = nn.Identity()
        elif study.model.pooling:
            raise FedwardError(
                f"The model {study.model.name} does not give the output of each stage.",
                "Set model.pooling to null, or choose another model.",
            )

    def forward(self, images: Tensor) -> Tensor:
        if self.pooling is None:
            features: Tensor = self.net(images)
            return features
        return pool(self.stages(images), self.pooling)

    def stages(self, images: Tensor) -> list[Tensor]:
        if not self.staged:
            raise FedwardError(
                "This architecture does not give the output of its stages.", "Use another one."
            )
        taps = sorted(set(self.taps))
        maps = self.net.forward_intermediates(images, indices=taps, intermediates_only=True)
        return [maps[taps.index(tap)] for tap in self.taps]


class _GoogLeNet(nn.Module):
    # What torchvision's `transform_input` turns ImageNet's normalisation into.
    pixel_mean = pixel_std = (0.5, 0.5, 0.5)
    stage_ends = ("net.conv3", "net.inception3b", "net.inception4e", "net.inception5b")

    def __init__(self, pooling: Pooling | None) -> None:
        super().__init__()
        self.net = GoogLeNet(aux_logits=False, init_weights=False)
        self.pooling = pooling or Pooling(mean=(0, 0, 0, 1))
        names = [name for name, _ in self.net.named_children()]
        last = self.stage_ends[self.pooling.depth - 1].removeprefix("net.")
        for name in names[names.index(last) + 1 :]:
            delattr(self.net, name)

    def forward(self, images: Tensor) -> Tensor:
        return pool(self.stages(images), self.pooling)

    def stages(self, images: Tensor) -> list[Tensor]:
        maps = []
        for name, layer in self.net.named_children():
            images = layer(images)
            if f"net.{name}" in self.stage_ends:
                maps.append(images)
        return maps


def image_backbone(study: Study, shape: tuple[int, ...]) -> nn.Module:
    pooling = study.model.pooled(study.head_start)
    return _GoogLeNet(pooling) if study.model.name == GOOGLENET else _Timm(study, pooling)
