"""`gsplat.rasterization` for the CPU or a GPU, under torch autograd."""

import math
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from drivesim.compute import gpu
from drivesim.compute.buffers import scratch
from drivesim.compute.formula import Value, Values, dot
from drivesim.compute.records import record_reader, record_writer
from drivesim.compute.threads import parallel_map
from drivesim.errors import InputError
from drivesim.extras import require
from drivesim.raster import pinhole
from drivesim.raster.blender import MIN_ALPHA, Blender
from drivesim.raster.drawing import Drawing, Layer
from drivesim.raster.gaussian import direction, harmonics, move, scaled, unit_axes
from drivesim.raster.pinhole import ELLIPSE, Pinhole
from drivesim.raster.projection import Projector, Splat

RenderMode = Literal["RGB", "D", "ED", "RGB+D", "RGB+ED"]
_POSE = 15  # the view matrix's top rows and the camera's position
_MAX_CHANNELS = 8  # in one pass
# The rest of gsplat's options. Some change only how it works on a GPU; the others must keep these, their defaults.
_WITHOUT_EFFECT = ("channel_chunk", "segmented")
_UNSUPPORTED = {
    "camera_model": "pinhole",
    **dict.fromkeys(("sparse_grad", "absgrad", "distributed", "with_ut", "with_eval3d"), False),
    **dict.fromkeys(("radial_coeffs", "tangential_coeffs", "thin_prism_coeffs", "ftheta_coeffs")),
    **dict.fromkeys(("covars", "viewmats_rs")),
}


@cache
def _blender(channels: int) -> Blender:
    def hit(row: Values, pixel: Values) -> tuple[Value, Values]:
        return pinhole.log_alpha(row, pixel), row[ELLIPSE : ELLIPSE + channels]

    return Blender(f"gsplat_{channels}", 2, channels, hit, pinhole.reach, ELLIPSE + channels, 1e-4, like_gsplat=True)


def _wider_than(row: Values, radius_px: Value) -> Value:
    """Whether the ellipse reaches farther than this from its centre, along x or y."""
    _, _, a, b, c, log_opacity = row
    return (log_opacity - math.log2(MIN_ALPHA)) * np.maximum(a * a, b * b + c * c) > (radius_px * a * c) ** 2


@cache
def _projector(colours: int, sh_degree: int | None, depth: bool, antialiased: bool) -> Projector:
    def project(gaussian: Values, settings: Values) -> Splat:
        mean, quaternion, scales, opacity, values = (
            gaussian[:3],
            gaussian[3:7],
            gaussian[7:10],
            gaussian[10],
            gaussian[11:],
        )
        axes = scaled(unit_axes(quaternion), scales)
        splat = pinhole.ellipse(settings[:12], Pinhole(*settings[_POSE:-1]), mean, axes, opacity, antialiased)
        if sh_degree is not None:
            basis = harmonics(sh_degree, direction(settings[12:_POSE], mean)[0])
            values = [dot(basis, values[channel::3]) + 0.5 for channel in range(3)]
        finite = abs(sum(values, opacity)) < math.inf  # or it would spoil its pixels and its neighbours' gradients
        visible = splat.visible & finite & _wider_than(splat.row, settings[-1])
        values = values if sh_degree is None else [np.maximum(value, 0.0) for value in values]
        return splat._replace(row=(*splat.row, *values, *(splat.depth_m,) * depth), visible=visible)

    def nearby(gaussian: Values, settings: Values) -> Value:
        return move(settings[:12], gaussian[:3])[2] > 0

    widths = 3, 4, 3, 1, colours if sh_degree is None else 3 * (sh_degree + 1) ** 2
    name = f"gsplat_{colours}_{sh_degree}_{depth}_{antialiased}"
    read, write, settings = record_reader(*widths), record_writer(*widths), _POSE + len(Pinhole._fields) + 1
    return Projector(name, read, write, settings, _POSE, ELLIPSE + colours + depth, project, nearby, clears=True)


class _Splatting(torch.autograd.Function):
    """One camera."""

    @staticmethod
    def forward(
        ctx: Any,
        projector: Projector,
        camera: Pinhole,
        min_radius_px: float,
        learning: bool,
        pose: Tensor,
        *tables: Tensor,
    ) -> tuple[Tensor, Tensor]:
        blender = _blender(projector.learned - ELLIPSE)
        settings = np.array([*pose.tolist(), *camera, min_radius_px], np.float32)
        layer = Layer(tuple(table.detach().numpy() for table in tables), len(tables[0]), settings)
        image, alpha = (
            scratch((camera.height_px, camera.width_px, blender.channels)),
            scratch((camera.height_px, camera.width_px)),
        )
        rays = pinhole.pixel_rays(camera.width_px, camera.height_px)
        ctx.drawing = Drawing(projector, blender, [layer], rays, image.transpose(2, 0, 1), alpha)
        if learning:  # the way back reads the image, which gsplat lets callers mask or clamp in place
            image, drawn = scratch(image.shape), image
            parallel_map(
                lambda half: np.copyto(*half), zip(*(np.array_split(a, 2) for a in (image, drawn)), strict=True)
            )
        results = torch.from_numpy(image), torch.from_numpy(alpha)
        ctx.save_for_backward(*tables, results[1])  # so that torch notices if one is changed in place
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_image: Tensor, by_alpha: Tensor) -> tuple[Tensor | None, ...]:
        # NumPy and not torch: after each large operation, torch's threads spin on the cores that the kernels need.
        gradients = tuple(scratch(table.shape) for table in ctx.saved_tensors[:-1])
        pulls = by_image.numpy().transpose(2, 0, 1), np.ascontiguousarray(by_alpha.numpy())
        [layer] = ctx.drawing.backward(*pulls, [gradients])
        by_pose = torch.from_numpy(layer.by_settings[:_POSE]).float()
        return None, None, None, None, by_pose, *map(torch.from_numpy, gradients)


def _splat(projector: Projector, camera: Pinhole, min_radius_px: float, learning: bool, *tensors: Tensor) -> Any:
    if not (tensors[0].is_cuda or gpu.current()):
        return _Splatting.apply(projector, camera, min_radius_px, learning, *tensors)
    for module in ("triton", "gsplat"):
        require(module, "cuda", "rasterize on a GPU")
    from drivesim.raster.gpu.autograd import DeviceSplatting

    return DeviceSplatting.apply(projector, _blender(projector.learned - ELLIPSE), camera, min_radius_px, *tensors)


def _stack(tensors: list[Tensor]) -> Tensor:
    return tensors[0][None] if len(tensors) == 1 else torch.stack(tensors)


def _check_shape(name: str, tensor: Tensor, *allowed: tuple[int | str, ...]) -> None:
    """A letter in a shape stands for any size."""
    if not isinstance(tensor, Tensor):
        raise InputError(f"{name} must be a torch tensor, not {type(tensor).__name__}")
    if tensor.device.type not in ("cpu", "cuda"):
        raise InputError(f"{name} is on {tensor.device}; rasterize runs on the CPU or with CUDA")
    for shape in allowed:
        if len(shape) == tensor.ndim and all(
            isinstance(a, str) or a == b for a, b in zip(shape, tensor.shape, strict=True)
        ):
            return
    wanted = " or ".join(f"[{', '.join(map(str, shape))}]" for shape in allowed)
    raise InputError(f"{name} has shape {list(tensor.shape)}, but must be {wanted}")


def _check_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in _WITHOUT_EFFECT or (name == "rolling_shutter" and getattr(value, "name", None) == "GLOBAL"):
            continue
        if name not in _UNSUPPORTED:
            raise InputError(f"rasterize does not support the option {name}")
        if isinstance(value, Tensor) or value != _UNSUPPORTED[name]:
            raise InputError(f"rasterize supports only {name}={_UNSUPPORTED[name]!r}")


def rasterize(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colors: Tensor,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
    sh_degree: int | None = None,
    packed: bool = True,
    tile_size: int = 16,
    backgrounds: Tensor | None = None,
    render_mode: RenderMode = "RGB",
    *,
    rasterize_mode: Literal["classic", "antialiased"] = "classic",
    **options: Any,
) -> tuple[Tensor, Tensor, dict[str, int]]:
    """Draw N Gaussians from C cameras: colours [C, height, width, D], alphas [C, height, width, 1] and the sizes.

    The arguments mean what they do in `gsplat.rasterization`, and all tensors but `Ks` receive gradients. `colors` is
    [N, D] or [C, N, D]; with `sh_degree`, [N, K, 3] or [C, N, K, 3]. `packed` and `tile_size` are ignored.
    """
    _check_options(options)
    _check_shape("means", means, ("N", 3))
    _check_shape("viewmats", viewmats, ("C", 4, 4))
    count, cameras = len(means), len(viewmats)
    per_gaussian = (count, "D") if sh_degree is None else (count, "K", 3)
    _check_shape("quats", quats, (count, 4))
    _check_shape("scales", scales, (count, 3))
    _check_shape("opacities", opacities, (count,))
    _check_shape("colors", colors, per_gaussian, (cameras, *per_gaussian))
    _check_shape("Ks", Ks, (cameras, 3, 3))
    if backgrounds is not None and "RGB" in render_mode:
        _check_shape("backgrounds", backgrounds, (cameras, colors.shape[-1]))
    others = quats, scales, opacities, colors, viewmats, backgrounds
    if any(tensor is not None and tensor.device != means.device for tensor in others):
        raise InputError(f"means is on {means.device}, and the other tensors must be too")
    if sh_degree is not None and not (sh_degree >= 0 and (sh_degree + 1) ** 2 <= colors.shape[-2]):
        raise InputError(f"sh_degree {sh_degree} does not fit {colors.shape[-2]} coefficients")
    if render_mode not in ("RGB", "D", "ED", "RGB+D", "RGB+ED") or rasterize_mode not in ("classic", "antialiased"):
        raise InputError(f"unknown render_mode {render_mode!r} or rasterize_mode {rasterize_mode!r}")
    if min(width, height, cameras, colors.shape[-1]) < 1:
        raise InputError("width, height and the numbers of cameras and channels must be at least 1")
    if width % 1 or height % 1:
        raise InputError(f"width and height must be whole numbers, not {width} and {height}")
    if not (0 <= near_plane <= far_plane and eps2d >= 0 and radius_clip >= 0):
        raise InputError("near_plane, eps2d and radius_clip must be at least 0, and far_plane at least near_plane")
    viewmats, Ks = viewmats.cpu(), Ks.cpu()  # or a GPU would be waited for at each look at them
    if not (viewmats.isfinite().all() and Ks.isfinite().all()):
        raise InputError("viewmats and Ks must be finite")
    if sh_degree is not None and not viewmats.detach().double().det().all():
        raise InputError("viewmats must be invertible, with (0, 0, 0, 1) as the last row")

    width, height, min_radius_px = int(width), int(height), np.floor(radius_clip)  # gsplat rounds radii up
    learning = torch.is_grad_enabled() and any(
        t.requires_grad for t in (means, quats, scales, opacities, colors, viewmats)
    )
    geometry = [tensor.float().contiguous() for tensor in (means, quats, scales, opacities[:, None])]
    images, coverages = [], []
    for index, view in enumerate(viewmats.float()):
        (fx, _, cx), (_, fy, cy), _ = Ks[index].tolist()
        camera = Pinhole(fx, fy, cx, cy, width, height, near_plane, far_plane, eps2d)
        pose = torch.cat([view[:3].flatten(), view.new_zeros(3) if sh_degree is None else view.inverse()[:3, 3]])
        values = colors if colors.ndim == len(per_gaussian) else colors[index]
        values = (values if sh_degree is None else values[:, : (sh_degree + 1) ** 2]).float().flatten(1)
        chunks = values.split(_MAX_CHANNELS, 1) if sh_degree is None and values.shape[1] > _MAX_CHANNELS else [values]
        parts = []
        for chunk in chunks if "RGB" in render_mode else chunks[-1:]:
            depth = "D" in render_mode and chunk is chunks[-1]
            projector = _projector(
                chunk.shape[1] if sh_degree is None else 3, sh_degree, depth, rasterize_mode != "classic"
            )
            part, alpha = _splat(projector, camera, min_radius_px, learning, pose, *geometry, chunk.contiguous())
            parts.append(part)
        images.append(parts[0] if len(parts) == 1 else torch.cat(parts, -1))
        coverages.append(alpha)
    image, alphas = _stack(images), _stack(coverages)[..., None]
    if "RGB" not in render_mode:
        image = image[..., -1:]
    elif backgrounds is not None:
        behind = torch.nn.functional.pad(backgrounds.float(), (0, int("D" in render_mode)))
        image = torch.addcmul(image, 1 - alphas, behind[:, None, None])
    if "ED" in render_mode:
        image = torch.cat([image[..., :-1], image[..., -1:] / alphas.clamp(min=1e-10)], -1)
    return image, alphas, {"width": width, "height": height, "n_cameras": cameras}
