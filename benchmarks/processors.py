"""Hold the kernels for other processors against this one's: drawings, their gradients and levels of detail.

On x86 it runs them as built for AVX2. It also lowers them to NEON, and looks in both for what would be slow. To time
them with AVX2, run any benchmark with NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=+avx2,+fma.
"""

import argparse
import gc
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
# The code that is written for AVX-512, on a processor without it: drivesim sees the first feature, and LLVM the last.
AS_FOR_AVX512 = AVX2 | {"NUMBA_CPU_FEATURES": "+avx512f,+avx2,+fma,-avx512f"}
TARGETS = {"AVX2": ("x86_64-unknown-linux-gnu", "haswell"), "NEON": ("aarch64-unknown-linux-gnu", "neoverse-n1")}
LEAST_DB = 60


def results():
    from drivesim.evaluate.gpu.sample import sample_scene
    from drivesim.render.camera import draw_camera, part_poses
    from drivesim.render.detail.merging import coarsen
    from drivesim.render.lidar import WORLD, draw_sector, sectors
    from drivesim.scene.gaussians import LIDAR_COLUMNS, OPACITY, SHEEN

    scene = sample_scene(4000, (150, 50))
    camera, sector, walls = scene.rig.cameras[0], sectors(scene.rig.lidars[0])[0], scene.static
    photo = draw_camera(camera, [walls.visual], part_poses(camera.ego_from_sensor, [])[1:2])
    sweep = draw_sector(sector, scene.recording.ego, 0.0, [walls.lidar], [WORLD], sector.unmeasured)
    # The columns that are learned, and then the statistics.
    for name, drawing, columns in (("camera", photo, SHEEN.stop + 2), ("LiDAR", sweep, LIDAR_COLUMNS + 1)):
        gradients = np.zeros((len(walls.visual.groups), columns, 16), np.float32)
        drawing.backward(np.ones_like(drawing.image), 0.5 - drawing.alpha, [gradients])
        yield f"{name} image", drawing.image
        yield f"{name} gradients", gradients
    yield "levels of detail", coarsen(walls.visual, walls.visual.groups, OPACITY + 1).groups


def keep_code(folder):
    from numba.core.registry import CPUDispatcher

    for kernel in gc.get_objects():
        if type(kernel) is CPUDispatcher and kernel.targetoptions.get("nogil"):
            for code in kernel.inspect_llvm().values():
                (folder / f"{kernel.py_func.__qualname__}.ll").write_text(code)


def run(python, folder, **environment):
    """With a cache of its own, since Numba cannot show the code of a kernel that it has loaded from one."""
    folder.mkdir()
    command = [*python, __file__, "--child", folder]
    subprocess.run(command, env=os.environ | environment | {"DRIVESIM_CACHE": str(folder)}, check=True)
    return dict(np.load(folder / "results.npz"))


def agree(target, ours, theirs):
    from drivesim.evaluate.gpu.agreement import decibels

    found = {
        name: decibels(ours[name], theirs[name], ours[name].std()) if ours[name].shape == theirs[name].shape else 0.0
        for name in ours
    }
    print(f"{target}, in dB of the spread:", ", ".join(f"{name} {db:.0f}" for name, db in found.items()))
    return all(db >= LEAST_DB for db in found.values())


def assembly(code, triple, processor):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(processor, opt=3)
    module = llvm.parse_assembly(code.replace("llvm.x86.atomic", "atomic"))  # from Numba's counting of references
    module.triple, module.data_layout = triple, str(machine.target_data)
    return machine.emit_assembly(module)


def lowered(target, folder):
    """Whether projection and blending work on vectors, with no call of the maths library. It lists every kernel."""
    print(f"\n{target + ', instructions on floats':<48} vector  scalar  library")
    quick = []
    for path in sorted(folder.glob("*.ll")):
        text = assembly(path.read_text(), *TARGETS[target])
        vector = re.findall(r"^\tv(?:add|sub|mul|div|sqrt|round|fn?m)\w*ps\t|^\tf\w+\tv\d+\.4s", text, re.M)
        scalar = re.findall(r"^\tv(?:add|sub|mul|div|sqrt|round|fn?m)\w*ss\t|^\tf(?!mov)\w+\ts\d+,", text, re.M)
        called = set(re.findall(r"\b(?:exp2?|log2?|pow|sqrt|floor|fma|fmin|fmax|a?sin|a?cos|atan2)f?\b(?!\.)", text))
        print(f"{path.stem:<48} {len(vector):6} {len(scalar):7}  {' '.join(sorted(called))}".rstrip())
        if re.search("blend_tiles|project_groups", path.stem):
            quick.append(len(vector) > 4 * len(scalar) and not called)
    return bool(quick) and all(quick)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", metavar="COMMAND", help="also run this Python, such as one for ARM under QEMU")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        np.savez(options.child / "results.npz", **dict(results()))
        keep_code(options.child)
        sys.exit()
    with tempfile.TemporaryDirectory() as name:
        folder, native = Path(name), dict(results())
        avx2 = platform.machine().lower() in ("x86_64", "amd64") and llvm.get_host_cpu_features()["avx2"]
        again = run([sys.executable], folder / "built", **(AVX2 if avx2 else {}))
        passed = [agree("AVX2" if avx2 else "Built again", native, again)]
        if avx2 and not llvm.get_host_cpu_features()["avx512f"]:
            passed.append(agree("As for AVX-512", native, run([sys.executable], folder / "wide", **AS_FOR_AVX512)))
        if options.python:
            passed.append(agree(options.python, native, run(shlex.split(options.python), folder / "other")))
        passed += [lowered(target, folder / "built") for target in TARGETS if avx2 or target == "NEON"]
    sys.exit(not all(passed))
