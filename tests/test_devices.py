"""The choice of a device, with a made-up GPU and a made-up comparison."""

import json
import subprocess
import sys

import pytest
from scene_by_hand import scene_by_hand

import drivesim
from drivesim.cli import doctor, main
from drivesim.compute.gpu import choice
from drivesim.sim.env import DriveEnv

INSTALLED = dict.fromkeys(choice.PACKAGES, "1.0")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Gives a function that sets what the comparison does and, as a new process would, forgets what was chosen."""
    monkeypatch.setattr(choice, "cache_dir", lambda: tmp_path)
    monkeypatch.setattr(choice, "gpus", lambda: ["Card, 80 MiB, 1.0"])
    monkeypatch.setattr(choice, "versions", lambda: INSTALLED)

    def comparison(code):
        monkeypatch.setattr(choice, "CHECK", (sys.executable, "-c", code))
        choice._chosen.cache_clear()

    comparison(PASSES)
    yield comparison
    choice._chosen.cache_clear()


PASSES, FAILS = (f"print('building'); print({json.dumps([fault, ['a figure']])!r})" for fault in ("", "it is off"))


def test_a_passed_comparison_is_kept_until_a_version_changes(machine, monkeypatch):
    assert choice.choose("auto") == "cuda"
    machine(FAILS)
    assert choice.choose("auto", hurried=True) == choice.choose("cuda") == "cuda"
    monkeypatch.setattr(choice, "versions", lambda: INSTALLED | {"triton": "2.0"})
    assert choice.choose("auto") == "cpu"


@pytest.mark.parametrize(
    ("code", "cause"),
    [(FAILS, "it is off"), ("raise SystemExit('no nvcc')", "no nvcc"), ("import os; os._exit(9)", "status 9")],
)
def test_auto_says_why_it_stays_on_the_cpu_and_cuda_is_refused_until_it_passes(machine, capsys, code, cause):
    machine(code)
    assert choice.choose("auto") == "cpu"
    assert cause in capsys.readouterr().err
    with pytest.raises(drivesim.InputError, match=cause):
        choice.choose("cuda")
    machine(PASSES)
    assert [choice.choose(device) for device in ("auto", "cuda")] == ["cpu", "cuda"]


@pytest.mark.parametrize(("change", "cause"), [({"gsplat": None}, "cuda extra"), ({"torch": "2+cpu"}, "without CUDA")])
def test_a_gpu_without_its_packages_is_named(machine, monkeypatch, capsys, change, cause):
    monkeypatch.setattr(choice, "versions", lambda: INSTALLED | change)
    assert choice.choose("auto") == "cpu"
    assert cause in capsys.readouterr().err


def test_a_job_with_a_deadline_does_not_wait_for_a_comparison(machine, capsys):
    assert choice.choose("auto", hurried=True) == "cpu"
    assert "drivesim doctor" in capsys.readouterr().err


def test_a_damaged_verdict_is_worked_out_again(machine, tmp_path):
    choice.verdict()
    next(tmp_path.glob("gpu/*.json")).write_text("[")
    assert choice.verdict() == ("", ("a figure",))


def test_without_a_gpu_auto_is_silent_and_imports_no_torch():
    code = "import sys, os; os.environ['PATH'] = ''; from drivesim.compute.gpu.choice import choose; "
    code += "sys.exit(choose('auto') != 'cpu' or 'torch' in sys.modules)"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")


@pytest.mark.parametrize("command", ["render SCENE -o OUT", "drive SCENE", "perceive SCENE -o OUT"])
def test_cuda_without_a_gpu_is_refused_in_one_line(machine, monkeypatch, tmp_path, capsys, command):
    monkeypatch.setattr(choice, "gpus", list)
    scene_by_hand().save(tmp_path / "SCENE")
    monkeypatch.chdir(tmp_path)
    assert main([*command.split(), "--device", "cuda"]) == 1
    assert capsys.readouterr().err == "drivesim: device cuda cannot be used: no NVIDIA GPU was found\n"
    assert not (tmp_path / "OUT").exists()


def test_an_unknown_device_is_refused():
    with pytest.raises(drivesim.InputError, match="auto, cpu or cuda"):
        DriveEnv(scene_by_hand(), device="gpu")


def test_the_cpu_gives_tensors_too():
    scene = scene_by_hand()
    arrays, tensors = (DriveEnv(scene, tensors=wanted).reset(seed=0)[0] for wanted in (False, True))
    assert arrays.keys() == tensors.keys()
    assert all((tensors[name].numpy() == array).all() for name, array in arrays.items())


def test_doctor_compares_again_and_shows_versions_speed_and_the_cause(machine, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_GAUSSIANS", 500)
    monkeypatch.setattr(doctor, "_RESOLUTION", (64, 48))
    choice.verdict()
    machine(FAILS)
    assert main(["doctor", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["auto"], found["why_not_cuda"], found["check"]) == ("cpu", "it is off", ["a figure"])
    assert found["versions"]["gsplat"] == "1.0"
    assert set(found["speed"]) == {"cpu"}
    assert "auto is cpu: it is off" in doctor._text(found)
