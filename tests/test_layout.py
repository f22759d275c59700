import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PARTS = [
    "errors",
    "extras",
    "files",
    *re.findall(r"^\| `([a-z]+)` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M),
]


def test_each_part_imports_only_from_those_above_it():
    upward = []
    for path in (ROOT / "drivesim").glob("*/**/*.py"):
        own = PARTS.index(path.relative_to(ROOT / "drivesim").parts[0])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            imported = isinstance(node, ast.ImportFrom) and node.module.startswith("drivesim.")
            if imported and PARTS.index(node.module.split(".")[1]) > own:
                upward.append(f"{path.name}: {node.module}")
    assert not upward


def test_the_main_job_does_not_wait_for_torch():
    code = "import sys, drivesim.fitting.reconstruct, drivesim.sim.env; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
