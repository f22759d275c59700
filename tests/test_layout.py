import ast
import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PARTS = [
    "errors",
    "extras",
    "files",
    *re.findall(r"^\| `([a-z]+)` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M),
    "__main__",
    "",  # the package itself, which offers the names of all parts
]
PROGRAMS = {("drivesim.compute.gpu.choice", "drivesim.evaluate.gpu.check")}  # named, but run in a process of its own


def parsed(sources):
    """From paths and their text, to each module's name, its package's name and its tree."""
    modules = {}
    for path, text in sources.items():
        parts = Path(path).with_suffix("").parts
        modules[".".join(parts).removesuffix(".__init__")] = ".".join(parts[:-1]), ast.parse(text)
    return modules


def imported(node, package, modules):
    """Our modules that a statement imports."""
    names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
    if isinstance(node, ast.ImportFrom):
        start = [package.rsplit(".", node.level - 1)[0]] if node.level else []
        home = ".".join(start + [node.module] * bool(node.module))
        names = [f"{home}.{name}" if f"{home}.{name}" in modules else home for name in names]
    return [name for name in names if name in modules]


def named(node, modules):
    """Our module that a string names, as for `import_module`, `gpu.twin` or an entry point. An f-string's start too."""
    text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
    name = text.partition(":")[0].removesuffix(".")
    return [name] if text.startswith("drivesim.") and name in modules else []


def upward(modules):
    def rank(name):
        return PARTS.index(f"{name}.".split(".")[1])

    return {
        (name, other)
        for name, (package, tree) in modules.items()
        for node in ast.walk(tree)
        for other in (*imported(node, package, modules), *named(node, modules))
        if rank(other) > rank(name)
    }


def on_loading(node):
    yield node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
        for child in node.orelse if for_types else ast.iter_child_nodes(node):
            yield from on_loading(child)


def cycle(modules):
    """To load a module is also to load the packages around it, but for those that the importer is in as well."""
    needs = {}
    for name, (package, tree) in modules.items():
        direct = {other for node in on_loading(tree) for other in imported(node, package, modules)}
        around = {other[: dot.start()] for other in direct for dot in re.finditer(r"\.", other)}
        needs[name] = direct | {outer for outer in around if not f"{name}.".startswith(f"{outer}.")}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return error.args[1]
    return []


@pytest.fixture(scope="module")
def modules():
    return parsed({path.relative_to(ROOT): path.read_text("utf-8") for path in ROOT.glob("drivesim/**/*.py")})


def test_each_part_imports_only_from_those_above_it(modules):
    assert upward(modules) == PROGRAMS


def test_no_modules_need_each_other_to_load(modules):
    assert not cycle(modules)


def sketch(**sources):
    blank = dict.fromkeys(["__init__", "scene/__init__", "scene/a", "sim/__init__", "sim/a", "sim/b"], "")
    given = {name.replace("_", "/").replace("init", "__init__"): text for name, text in sources.items()}
    return parsed({f"drivesim/{name}.py": text for name, text in (blank | given).items()})


@pytest.mark.parametrize(
    "line",
    [
        "from drivesim.sim.a import x",
        "import drivesim.sim.a as x",
        "from drivesim import sim",
        "from ..sim import a",
        "def f(): import drivesim.sim",
        "twin('drivesim.sim.a')",
        "import_module(f'drivesim.sim.{x}')",
        "make('drivesim.sim.a:Env')",
    ],
)
def test_every_way_to_import_is_seen(line):
    assert upward(sketch(scene_a=line)) and not upward(sketch(sim_b=line))


def test_cycles_are_seen():
    back = "from drivesim.sim.a import x"
    assert cycle(sketch(sim_a="from . import b", sim_b=back))
    assert cycle(sketch(sim_init="import drivesim.scene.a", scene_a=back))
    assert not cycle(sketch(sim_init="import drivesim.sim.b", sim_b=back))
    assert not cycle(sketch(sim_a="from . import b", sim_b=f"def f(): {back}\nif TYPE_CHECKING: {back}"))


def test_the_main_job_does_not_wait_for_torch():
    code = "import sys, drivesim.fitting.reconstruct, drivesim.sim.env; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
