import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import red_cars as red

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(not hasattr(os, "wait4"), reason="peak memory is read in a way that Windows lacks")
def test_rows_are_picked_by_name_and_one_that_fails_is_reported(tmp_path):
    def run(*arguments):
        environment = os.environ | {"DRIVESIM_SHARED": "", "PYTHONPATH": str(ROOT)}
        command = [sys.executable, ROOT / "benchmarks/run.py", "--tiny", "--json", "found.json", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    red.red_cars().save(tmp_path / "a.scene")
    done = run("step-state", "help", "inspect", "--scene", "a.scene", "--log", "nowhere")
    assert done.returncode == 1 and "inspect failed" in done.stdout and "nowhere: no such" in done.stdout
    step, start = json.loads((tmp_path / "found.json").read_text())["figures"]
    assert (step["row"], step["unit"], start["row"], start["most"]) == ("step-state", "ms", "help", 0.5)
    assert 0.01 < start["peak_gb"] < step["peak_gb"]  # no row inherits another's memory
    assert "no row named stop" in run("stop").stderr


def test_kernels_agree_on_avx2_and_stay_vectors_on_neon():
    command, environment = [sys.executable, ROOT / "benchmarks/processors.py"], os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "NEON" in done.stdout, done.stdout + done.stderr
