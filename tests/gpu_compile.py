"""Compile recorded Triton launches for an H100, with no GPU: `python gpu_compile.py LAUNCHES.json`.

It is a program of its own because Triton cannot compile in a process in which it interprets.
"""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace


def recording(jitted, launches):
    """`launch.jitted`, which also notes each kernel's source and arguments in a dict."""

    class Noted:
        def __init__(self, name, text):
            self.name, self.text, self.kernel = name, text, jitted(name, text)

        def __getitem__(self, grid):
            def run(*arguments, num_warps):
                kinds = [a if isinstance(a, int | float) else str(a.dtype).removeprefix("torch.") for a in arguments]
                launches[self.text] = self.name, self.text, kinds[:-1], num_warps
                self.kernel[grid](*arguments, num_warps=num_warps)

            return run

    return Noted


def main():
    os.environ.pop("TRITON_INTERPRET", None)
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    from drivesim.compute.gpu import launch

    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, launch.WARP),
        )
    )
    for name, text, kinds, warps in json.loads(Path(sys.argv[1]).read_text("utf-8")):
        arguments = [getattr(torch, kind) if isinstance(kind, str) else kind for kind in kinds]
        block = 1 if warps == 1 else warps * launch.WARP
        compiled = launch.jitted(name, text).warmup(*arguments, block, grid=(1,), num_warps=warps)
        assert compiled.asm["cubin"] and ".f64" not in compiled.asm["ptx"]
        print(name, f"sm_{compiled.metadata.target.arch}", flush=True)


if __name__ == "__main__":
    main()
