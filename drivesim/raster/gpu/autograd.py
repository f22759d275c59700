"""`rasterize` for tensors on a GPU."""

from typing import Any

import torch
from torch import Tensor

from drivesim.compute import gpu
from drivesim.compute.gpu.array import DeviceArray, upload
from drivesim.raster.blender import Blender
from drivesim.raster.drawing import Layer
from drivesim.raster.gpu.drawing import DeviceDrawing
from drivesim.raster.pinhole import Pinhole
from drivesim.raster.projection import Projector


class DeviceSplatting(torch.autograd.Function):
    """One camera."""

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
        settings: Any = DeviceArray(torch.cat([pose, upload([*camera, float(min_radius_px)], pose.device)]))
        layer = Layer(tuple(DeviceArray(table.detach()) for table in tables), len(tables[0]), settings)
        like = torch.empty(camera.height_px, camera.width_px, device="meta")
        with gpu.using(pose.device):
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
        return None, None, None, None, layer.by_settings.tensor, *gradients
