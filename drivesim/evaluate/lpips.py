"""LPIPS 0.1 on VGG-16 (Zhang et al., 2018), with its authors' calibrated weights. It needs the `lpips` extra."""

import threading
from importlib.metadata import distribution

import numpy as np

from drivesim.errors import InputError
from drivesim.evaluate.scores import Scores
from drivesim.extras import missing

BACKBONE = "timm/vgg16.tv_in1k"  # torchvision's ImageNet weights, on which LPIPS was calibrated
_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # the convolutions' numbers in that file
_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class Lpips:
    """The `lpips` package is used for its weights alone, since importing it needs a torchvision that matches torch."""

    def __init__(self) -> None:
        import torch

        try:
            calibration = distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth")
            from huggingface_hub import hf_hub_download
            from safetensors import safe_open
        except ImportError:
            raise InputError(missing("lpips", "LPIPS")) from None
        try:
            path = hf_hub_download(BACKBONE, "model.safetensors")
        except OSError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{BACKBONE}: LPIPS needs it, but it cannot be downloaded: {cause}") from None
        with safe_open(path, "pt") as file:
            self._stages = [
                [[file.get_tensor(f"features.{k}.{part}") for part in ("weight", "bias")] for k in stage]
                for stage in _STAGES
            ]
        weights = torch.load(str(calibration), map_location="cpu", weights_only=True)
        self._weights = [weights[f"lin{k}.model.1.weight"].flatten() for k in range(len(_STAGES))]
        self._lock = threading.Lock()  # one pair at a time: torch has its own threads, and the features are large

    def scores(self, real: np.ndarray, drawn: np.ndarray, movers: np.ndarray) -> Scores:
        """Of two uint8 images, whole and where `movers` is set."""
        import torch
        from torch.nn import functional

        if min(movers.shape) < 2 ** (len(_STAGES) - 1):
            return {}
        features = torch.from_numpy((np.stack([real, drawn]) / np.float32(255) - _MEAN) / _SPREAD).permute(0, 3, 1, 2)
        mask, whole, on_movers = torch.from_numpy(movers).float()[None], 0.0, 0.0
        with self._lock, torch.inference_mode():
            for index, (stage, weights) in enumerate(zip(self._stages, self._weights, strict=True)):
                features = functional.max_pool2d(features, 2) if index else features
                for kernel, bias in stage:
                    features = functional.conv2d(features, kernel, bias, padding=1).relu_()
                a, b = functional.normalize(features, eps=1e-10)
                distance = torch.einsum("c,chw->hw", weights, (a - b).square_())
                share = functional.adaptive_avg_pool2d(mask, (distance.shape[0], distance.shape[1]))
                whole += float(distance.mean())
                on_movers += float((distance * share).sum() / share.sum())
        return {"lpips": whole, "movers_lpips": on_movers} if movers.any() else {"lpips": whole}
