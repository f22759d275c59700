"""`rasterize` for tensors on a GPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from drivesim.compute import gpu
from drivesim.compute.gpu.array import DeviceArray
from drivesim.raster.blender import Blender
from drivesim.raster.drawing import Layer
from drivesim.raster.gpu.drawing import DeviceDrawing
from drivesim.raster.pinhole import Pinhole
from drivesim.raster.projection import Projector


class DeviceSplatting(torch.autograd.Function):
    """One camera, whose `pose` is on the host."""

    @staticmethod
    def forward(
        ctx: Any,
        projector: Projector,
        blender: Blender,
        camera: Pinhole,
        min_radius_px: float,
        pose: Tensor,
        *tables: Tensor,
    ) -> tuple[Tensor, Tensor]:
        settings = np.array([*pose.tolist(), *camera, min_radius_px], np.float32)
        layer = Layer(tuple(DeviceArray(table.detach()) for table in tables), len(tables[0]), settings)
        like = torch.empty(camera.height_px, camera.width_px, device="meta")
        with gpu.using(tables[0].device):
            ctx.drawing = drawing = DeviceDrawing(projector, blender, [layer], None, None, like)
        # Copies, which callers may change in place.
        results = drawing.image.transpose(1, 2, 0).copy().tensor, drawing.alpha.copy().tensor
        ctx.save_for_backward(*tables)
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_image: Tensor, by_alpha: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [torch.empty_like(table) for table in ctx.saved_tensors]
        pulls = DeviceArray(by_image.permute(2, 0, 1)), DeviceArray(by_alpha)
        [layer] = ctx.drawing.backward(*pulls, [tuple(map(DeviceArray, gradients))])
        by_pose = layer.by_settings.tensor.cpu() if ctx.needs_input_grad[4] else None
        return None, None, None, None, by_pose, *gradients
