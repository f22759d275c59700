"""The slow and obvious rasteriser that the kernels are held to: every Gaussian against every pixel, in plain torch.

It follows gsplat's conventions, shares no code with the kernels, and computes in the precision of its arguments.
"""

import math

import torch
from numpy.polynomial import Legendre, Polynomial
from torch import Tensor


def rotations(quats: Tensor) -> Tensor:
    """[N, 3, 3] from wxyz quaternions of any length."""
    unit = quats / quats.norm(dim=1, keepdim=True)
    identity = torch.eye(3, dtype=quats.dtype)
    cross = torch.linalg.cross(identity[None], unit[:, None, 1:])
    return identity + 2 * unit[:, 0, None, None] * cross + 2 * cross @ cross


def spherical_harmonics(degree: int, directions: Tensor) -> Tensor:
    """[N, (degree + 1)^2] at unit vectors, from the derivatives of Legendre's polynomials."""
    x, y, z = directions.unbind(1)
    basis = []
    for band in range(degree + 1):
        for order in range(-band, band + 1):
            m = abs(order)
            norm = math.sqrt((2 * band + 1) / (4 * math.pi) * math.factorial(band - m) / math.factorial(band + m))
            coefficients = Legendre.basis(band).deriv(m).convert(kind=Polynomial).coef.tolist()
            legendre = sum(coefficient * z**power for power, coefficient in enumerate(coefficients))
            harmonic = (-1) ** m * norm * legendre * torch.complex(x, y) ** m
            basis.append((harmonic.imag if order < 0 else harmonic.real) * (math.sqrt(2) if m else 1))
    return torch.stack(basis, 1)


def project(points: Tensor, covariances: Tensor, K: Tensor, size_px: Tensor) -> tuple[Tensor, Tensor]:
    """Centres [N, 2] and covariances [N, 2, 2] in pixels, of Gaussians in the camera's frame."""
    focal, middle, depths = K.diagonal()[:2], K[:2, 2], points[:, 2:]
    slopes = points[:, :2] / depths
    margin = 0.3 * (size_px / 2) / focal
    limited = slopes.clamp(-middle / focal - margin, (size_px - middle) / focal + margin)
    jacobians = torch.cat([torch.diag_embed(focal / depths), (-focal * limited / depths)[..., None]], 2)
    return slopes * focal + middle, jacobians @ covariances @ jacobians.mT


def blend_weights(centres: Tensor, covariances: Tensor, opacities: Tensor, width: int, height: int) -> Tensor:
    """Each splat's share of each pixel, [height, width, N], for splats sorted nearest first."""
    pixels = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1) + 0.5
    offsets = pixels[:, :, None] - centres
    distances2 = (torch.einsum("hwni,nij->hwnj", offsets, covariances.inverse()) * offsets).sum(-1)
    alphas = (opacities * torch.exp(-distances2 / 2)).clamp(max=0.999)
    alphas = torch.where(alphas < 1 / 255, 0, alphas)
    behind = torch.cumprod(1 - alphas, -1)
    return torch.where(behind > 1e-4, alphas * behind / (1 - alphas), 0)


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
    render_mode: str = "RGB",
    *,
    rasterize_mode: str = "classic",
) -> tuple[Tensor, Tensor, dict[str, int]]:
    """As `drivesim.rasterize`, for finite input, with no checks, in memory that grows as Gaussians times pixels."""
    axes = rotations(quats) * scales[:, None]
    colors = colors.expand(len(viewmats), *colors.shape[-2 if sh_degree is None else -3 :])
    images, coverages = [], []
    for camera, (view, K) in enumerate(zip(viewmats, Ks.detach(), strict=True)):
        points = means @ view[:3, :3].T + view[:3, 3]
        seen = points[:, 2].argsort(stable=True)
        seen = seen[(points[seen, 2] >= near_plane) & (points[seen, 2] <= far_plane)]
        points, turned, values, peaks = points[seen], view[:3, :3] @ axes[seen], colors[camera, seen], opacities[seen]

        centres, sharp = project(points, turned @ turned.mT, K, K.new_tensor([width, height]))
        blurred = sharp + eps2d * torch.eye(2, dtype=sharp.dtype)
        if rasterize_mode == "antialiased":
            peaks = peaks * (sharp.det() / blurred.det()).clamp(min=1e-30).sqrt()
        extents = (2 * torch.log(255 * peaks)).sqrt().clamp(max=3.33)
        radii = torch.ceil(extents[:, None] * blurred.diagonal(dim1=1, dim2=2).sqrt())
        weights = blend_weights(centres, blurred, torch.where((radii > radius_clip).any(1), peaks, 0), width, height)
        alpha = weights.sum(-1, keepdim=True)

        if sh_degree is not None:
            offsets = means[seen] - view.inverse()[:3, 3]
            basis = spherical_harmonics(sh_degree, offsets / offsets.norm(dim=1, keepdim=True))
            values = (torch.einsum("nk,nkc->nc", basis, values[:, : basis.shape[1]]) + 0.5).clamp(min=0)
        channels = []
        if "RGB" in render_mode:
            channels.append(weights @ values + (0 if backgrounds is None else (1 - alpha) * backgrounds[camera]))
        if "D" in render_mode:
            channels.append(weights @ points[:, 2:] / (alpha.clamp(min=1e-10) if "ED" in render_mode else 1))
        images.append(torch.cat(channels, -1))
        coverages.append(alpha)
    return torch.stack(images), torch.stack(coverages), {"width": width, "height": height, "n_cameras": len(viewmats)}
