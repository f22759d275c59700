"""Without an extra, all else works, and its feature says which install command adds it."""

import ast
import re
import runpy
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from scene_by_hand import scene_by_hand

from drivesim import InputError
from drivesim.cli import main
from drivesim.compute.gpu import choice
from drivesim.extras import require

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in (ROOT / "drivesim").rglob("*.py")}


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_the_extras_that_messages_name_are_those_that_exist():
    places = {"missing": 0, "require": 1}
    named = {
        node.args[places[node.func.id]].value
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in places and path.name != "extras.py"
    }
    assert named == set(PROJECT["optional-dependencies"]) - {"dev"}


def test_no_module_imports_an_optional_package_as_it_loads():
    """But for those in gpu folders, which load only once a GPU has been chosen."""
    core, homes, strays = {*map(canonical, PROJECT["dependencies"]), "llvmlite"}, packages_distributions(), set()
    for path, tree in SOURCES.items():
        modules = [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module for node in tree.body if isinstance(node, ast.ImportFrom)]
        for top in {module.split(".")[0] for module in modules} - sys.stdlib_module_names - {"drivesim"}:
            if path.parent.name != "gpu" and not core & set(map(canonical, homes.get(top, ()))):
                strays.add(f"{path.relative_to(ROOT).as_posix()}: {top}")
    assert not strays


@pytest.mark.parametrize(
    ("module", "extra", "line"),
    [
        ("open3d", "mesh", "export a.scene -o a.obj"),
        ("ray", "ray", "drive a.scene --episodes 2 --cluster auto"),
        ("transformers", "detectors", "perceive a.scene -o out --model facebook/detr-resnet-50"),
    ],
)
def test_a_command_names_the_install_and_leaves_nothing(tmp_path, monkeypatch, capsys, module, extra, line):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    scene_by_hand().save("a.scene")
    assert main(line.split()) == 1
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["a.scene"]


def test_a_gpu_without_its_packages_names_the_install(monkeypatch):
    monkeypatch.setattr(choice, "gpus", lambda: ["a card"])
    monkeypatch.setattr(choice, "versions", lambda: dict.fromkeys(choice.PACKAGES, "1") | {"gsplat": None})
    assert 'pip install ".[cuda]"' in choice.verdict().fault


def test_the_trained_agent_names_its_library(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "agents")
    monkeypatch.setitem(sys.modules, "stable_baselines3.common.policies", None)
    with pytest.raises(ModuleNotFoundError, match="pip install stable-baselines3"):
        runpy.run_path(str(ROOT / "agents/ppo.py"))


def test_a_missing_system_library_is_named(tmp_path, monkeypatch):
    (tmp_path / "half_installed.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"a mesh needs half_installed, which does not load: libGL\.so\.1"):
        require("half_installed", "mesh", "a mesh")
