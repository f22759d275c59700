"""Time `drivesim.rasterize`, beside the yardstick on the same Gaussians if DRIVESIM_SHARED says where that is."""

import numpy as np
import torch
from timing import load_yardstick, median_ms

import drivesim

WIDTH, HEIGHT = 1242, 375


def cloud(seed, count):
    """Stands in for the yardstick's street, in its row layout."""
    rows = np.random.default_rng(seed).normal(size=(count, 16)).astype(np.float32)
    rows[:, :6] = rows[:, :6] * [8, 2, 20, 0.5, 0.5, 0.5] + [0, 0, 45, -3, -3, -3]
    return rows


def times_ms(rows):
    rows = torch.from_numpy(rows)
    parts = rows[:, :3], rows[:, 6:10], rows[:, 3:6].exp(), rows[:, 10].sigmoid(), rows[:, 11:14]
    parts = [part.contiguous().requires_grad_() for part in parts]
    view = torch.eye(4)[None], torch.tensor([[[721.0, 0, 621], [0, 721, 187], [0, 0, 1]]]), WIDTH, HEIGHT

    def forward():
        with torch.no_grad():
            drivesim.rasterize(*parts, *view)

    upstream = torch.ones(1, HEIGHT, WIDTH, 3), torch.ones(1, HEIGHT, WIDTH, 1)

    def forward_backward():
        """From given gradients of the image, as the yardstick does."""
        torch.autograd.grad(drivesim.rasterize(*parts, *view)[:2], parts, upstream)

    def through_a_loss():
        """After the sums, torch's own threads spin for a few milliseconds on the same cores."""
        colours, alphas, _ = drivesim.rasterize(*parts, *view)
        torch.autograd.grad(colours.sum() + alphas.sum(), parts)

    return {job.__name__: median_ms(job) for job in (forward, forward_backward, through_a_loss)}


def both_ms(seed, count):
    """Our times, and the yardstick's if it is there."""
    yardstick = load_yardstick()
    rows = yardstick.street(seed, count) if yardstick else cloud(seed, count)
    ours, theirs = times_ms(rows), yardstick.times_ms(rows) if yardstick else {}
    return ours, theirs and theirs | {"through_a_loss": theirs["forward_backward"]}


if __name__ == "__main__":
    for seed, count in ((0, 500_000), (1, 20_000), (2, 2_000_000)):
        ours, theirs = both_ms(seed, count)
        for name, ms in ours.items():
            ratio = f"  yardstick {theirs[name]:6.1f} ms  ratio {ms / theirs[name]:.2f}" if theirs else ""
            print(f"{count:>9,} Gaussians  {name:<16} {ms:6.1f} ms{ratio}")
