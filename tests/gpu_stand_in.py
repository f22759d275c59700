"""Slow copies of the four CUDA kernels of gsplat that drivesim calls, for machines without a GPU.

They sit behind gsplat's own Python wrappers and autograd function, and are as strict about their tensors as its C++.
"""

from types import SimpleNamespace

import torch

CHANNELS = 1, 2, 3, 4, 5, 8, 9, 16, 17, 32  # that it is compiled for


def _require(dtype, *tensors):
    assert all(tensor.dtype == dtype and tensor.is_contiguous() for tensor in tensors)


def intersect_tile(means2d, radii, depths, image_ids, gaussian_ids, images, tile_size, across, down, sort, segmented):
    _require(torch.float32, means2d, depths)
    _require(torch.int32, radii)
    assert images == 1 and means2d.ndim == 3 and sort
    seen, limit = (radii[0] > 0).all(1).nonzero()[:, 0], torch.tensor([across, down])
    centres, reach = means2d[0, seen] / tile_size, radii[0, seen] / tile_size
    low, high = (
        edge.long().clamp(min=0).minimum(limit) for edge in ((centres - reach).floor(), (centres + reach).ceil())
    )
    counts = (high - low).prod(1)
    owner = torch.repeat_interleave(counts)
    rank, wide = torch.arange(len(owner)) - (counts.cumsum(0) - counts)[owner], (high - low)[owner, 0]
    tile = (low[owner, 1] + rank // wide) * across + low[owner, 0] + rank % wide
    keys, order = (tile << 32 | depths[0, seen[owner]].view(torch.int32).long() & 0xFFFFFFFF).sort(stable=True)
    return torch.zeros_like(radii[..., 0]).index_copy(1, seen, counts[None].int()), keys, seen[owner][order].int()


def intersect_offset(keys, images, across, down):
    _require(torch.int64, keys)
    return torch.searchsorted(keys >> 32, torch.arange(across * down)).int().reshape(images, down, across)


def _tiles(splats, backgrounds, masks, width, height, side, offsets, ids):
    """For each tile: its pixels, its splats' numbers, and those splats."""
    _require(torch.float32, *splats)
    _require(torch.int32, offsets, ids)
    assert backgrounds is None and masks is None and splats[2].shape[-1] in CHANNELS
    pixels = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1) + 0.5
    for tile, own in enumerate(ids.long().tensor_split(offsets.flatten()[1:].long())):
        top, left = (side * k for k in divmod(tile, offsets.shape[2]))
        window = 0, slice(top, top + side), slice(left, left + side)
        yield window, pixels[window[1:]], own, [table[0, own] for table in splats]


def _blend(offsets_px, conics, colours, opacities):
    (dx, dy), (a, b, c) = offsets_px.unbind(-1), conics.unbind(-1)
    sigma = 0.5 * (a * dx * dx + c * dy * dy) + b * dx * dy
    alpha = (opacities * torch.exp(-sigma.clamp(0, 20))).clamp(max=0.999)
    alpha = alpha * ((sigma >= 0) & (alpha >= 1 / 255))
    behind = (1 - alpha).cumprod(-1)
    weights = alpha * behind / (1 - alpha) * (behind > 1e-4)
    return weights @ colours, weights.sum(-1, keepdim=True)


def rasterize_to_pixels_3dgs_fwd(*arguments):
    width, height = arguments[6:8]
    image, alpha = torch.zeros(1, height, width, arguments[2].shape[-1]), torch.zeros(1, height, width, 1)
    for window, pixels, _, (centres, *rest) in _tiles(arguments[:4], *arguments[4:]):
        image[window], alpha[window] = _blend(centres - pixels[:, :, None], *rest)
    return image, alpha, torch.zeros(1, height, width, dtype=torch.int32)


@torch.enable_grad()
def rasterize_to_pixels_3dgs_bwd(*arguments):
    (by_image, by_alpha, absgrad), splats = arguments[-3:], [table.detach() for table in arguments[:4]]
    _require(torch.float32, by_image, by_alpha)
    totals = [torch.zeros_like(table) for table in (splats[0], *splats)]
    for window, pixels, own, (centres, *rest) in _tiles(splats, *arguments[4:11]):
        leaves = [table.requires_grad_() for table in (centres - pixels[:, :, None], *rest)]
        by_offset, *others = torch.autograd.grad(_blend(*leaves), leaves, (by_image[window], by_alpha[window]))
        for total, part in zip(totals, (by_offset.abs().sum((0, 1)), by_offset.sum((0, 1)), *others), strict=True):
            total[0].index_add_(0, own, part)
    return totals[0] if absgrad else None, *totals[1:]


_KERNELS = intersect_tile, intersect_offset, rasterize_to_pixels_3dgs_fwd, rasterize_to_pixels_3dgs_bwd
BACKEND = SimpleNamespace(_C=SimpleNamespace(**{kernel.__name__: kernel for kernel in _KERNELS}))


def _blank(like, *shape, dtype=torch.float32):
    return like.new_empty(shape, dtype=dtype)


# For torch's meta device, on which tensors have shapes and no values.
BLANK_BACKEND = SimpleNamespace(
    _C=SimpleNamespace(
        intersect_tile=lambda a, *_: (None, _blank(a, 9, dtype=torch.int64), _blank(a, 9, dtype=torch.int32)),
        intersect_offset=lambda keys, images, across, down: _blank(keys, images, down, across, dtype=torch.int32),
        rasterize_to_pixels_3dgs_fwd=lambda *a: [_blank(a[0], 1, a[7], a[6], k) for k in (a[2].shape[-1], 1, 1)],
        rasterize_to_pixels_3dgs_bwd=lambda *a: [torch.empty_like(table) for table in (a[0], *a[:4])],
    )
)
