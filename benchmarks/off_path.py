"""Score a demo scene against the street's truth, on the logged path and beside it."""

import argparse
import json

import drivesim
from drivesim.demo.log import demo_log, demo_street
from drivesim.evaluate import evaluate_off_path
from drivesim.evaluate.off_path import MASKS

COLUMNS = {
    "shift_m": "Shift (m)",
    "psnr_db": "PSNR (dB)",
    "lost_db": "Lost (dB)",
    "ssim": "SSIM",
    "coverage": "Coverage",
    "seen_share": "Pixels seen",
    "depth_median_m": "Median depth error (m)",
    "depth_rmse_m": "Depth RMSE (m)",
    "normal_median_deg": "Median normal error (degrees)",
}


def show(result):
    sizes = ", ".join(f"{name} {c['width_px']} x {c['height_px']}" for name, c in result["cameras"].items())
    print(f"{result['split']['note']} Cameras: {sizes}.\n")
    print("| Mask |", " | ".join(COLUMNS.values()), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for mask in MASKS:
        for row in result[mask]:
            print(f"| {mask} |", " | ".join("-" if row[k] is None else f"{row[k]:.4g}" for k in COLUMNS), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", nargs="?", help="from `drivesim demo`; without it, one is built with a holdout of 4")
    parser.add_argument("--minutes", type=float, help="for building the scene")
    parser.add_argument("--shifts", type=float, nargs="+", default=[2, 4], metavar="METRES", help="to the left")
    parser.add_argument("--json", action="store_true", help="print every score")
    options, log = parser.parse_args(), demo_log()
    try:
        if options.scene:
            scene = drivesim.Scene.load(options.scene)
        else:
            scene = drivesim.reconstruct(log, minutes=options.minutes, holdout=4)
        result = evaluate_off_path(scene, log, demo_street(), shifts_m=options.shifts)
    except drivesim.InputError as error:
        parser.exit(1, f"{error}\n")
    if options.json:
        print(json.dumps(result, indent=2))
    else:
        show(result)
