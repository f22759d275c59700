import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivesim.errors import InputError
from drivesim.jobs import Job, Needs, Pool, checkpoints, fingerprint, local

SMALL = Needs(memory_bytes=1e6, seconds=1)
ROOT = Path(__file__).parents[1]


def numbered(count, key=None):
    return [Job(f"job {n}", n, key) for n in range(count)]


def squares(refused=()):
    """A closure, so that workers need not import this module."""

    def work(n, folder, report):
        print("a job may print")
        report(f"Squaring {n}", 0.5)
        (folder / "square").write_text(str(n * n))
        (folder / "process").write_text(str(os.getpid()))
        if n in refused:
            raise InputError(f"{n}.txt: is refused")

    return work


def read(folders, name="square"):
    return [int((folder / name).read_text()) for folder in folders]


@pytest.mark.parametrize("workers", [1, 2])
def test_results_come_in_order_and_a_refused_job_loses_no_other(tmp_path, capfd, workers):
    before = psutil.Process().children()  # such as a resource tracker that another test started
    *good, bad, last = Pool(workers).attempt(squares(refused=[3]), numbered(5), tmp_path, SMALL)
    assert read([*good, last]) == [0, 1, 4, 16]
    assert str(bad) == "3.txt: is refused"
    assert {*tmp_path.iterdir()} == {*good, last}
    assert (os.getpid() in read(good, "process")) == (workers == 1)
    assert workers == 1 or capfd.readouterr().out == ""
    assert set(psutil.Process().children()) <= set(before)


def test_only_the_same_job_is_not_done_again(tmp_path):
    output = tmp_path / "output"
    with pytest.raises(InputError, match=r"^2\.txt: is refused$"), checkpoints(output) as kept:
        list(Pool(1).map(squares(refused=[2]), numbered(3, "old"), kept, SMALL))
    with pytest.raises(InputError, match=r"^0\.txt"), checkpoints(output) as kept:
        list(Pool(1).map(squares(refused=[0, 1]), numbered(3, "new"), kept, SMALL))
    shares = []
    with checkpoints(output) as kept:
        results = Pool(1).map(squares(refused=[0, 1]), numbered(3, "old"), kept, SMALL, lambda _, s: shares.append(s))
        assert read(results) == [0, 1, 4]
    assert shares == [2.5 / 3]
    assert not list(tmp_path.iterdir())


def test_a_dead_worker_is_replaced_but_not_for_ever(tmp_path):
    def work(n, folder, report):
        if n == 2 or (n == 0 and not (tmp_path / "died").exists()):
            (tmp_path / "died").touch()
            os._exit(9)
        (folder / "square").write_text(str(n * n))

    *good, bad = Pool(2).attempt(work, numbered(3), tmp_path, SMALL)
    assert read(good) == [0, 1]
    assert str(bad).startswith("job 2: its worker died 3 times")


def test_a_bug_in_a_worker_keeps_its_traceback(tmp_path):
    with pytest.raises(RuntimeError, match=r"(?s)in <lambda>.*ZeroDivisionError"):
        list(Pool(2).map(lambda n, *_: 1 / n, numbered(2), tmp_path, SMALL))


def test_a_killed_script_without_a_guard_leaves_no_worker_and_carries_on(tmp_path):
    script = """
        import time
        from pathlib import Path
        from drivesim.jobs import Job, Needs, Pool, checkpoints

        def work(n, folder, report):
            with open("begun", "a") as begun:
                begun.write(str(n))
            while n and not Path("go").exists():
                report("Waiting", 0.5)
                time.sleep(0.05)
            (folder / "n").write_text(str(n))

        with checkpoints(Path("output")) as kept:
            jobs = [Job(str(n), n, None) for n in range(3)]
            show = lambda stage, share: print(stage, round(share, 2), flush=True)
            print("Got", *((r / "n").read_text() for r in Pool(2).map(work, jobs, kept, Needs(1, 1), show)))
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    command = {"args": [sys.executable, "script.py"], "cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
    with subprocess.Popen(**command, stdout=subprocess.PIPE, text=True) as first:
        assert "Waiting 0.67\n" in first.stdout  # one job is done, and two are half done
        workers = psutil.Process(first.pid).children()
        first.kill()
    assert len(workers) == 2
    until(lambda: not any(map(alive, workers)))
    (tmp_path / "go").touch()
    assert subprocess.check_output(**command, text=True).endswith("Got 0 1 2\n")
    assert sorted((tmp_path / "begun").read_text()) == list("01122")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["begun", "go", "script.py"]


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("it never happened")


@given(st.integers(1, 256), st.integers(1, 1000), st.integers(0, 500), st.floats(0.1, 20), st.floats(0.01, 600))
def test_the_default_pool_fits_the_computer(cores, free_gb, count, job_gb, job_s):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "_cores", lambda: cores)
        patch.setattr(local, "_free_bytes", lambda: free_gb * 1e9)
        width = Pool().width(count, Needs(job_gb * 1e9, job_s))
        assert Pool().width(500, Needs(1e6, 60)) == max(cores // 4, 1)
    assert width == 1 or (width <= count and width * job_gb <= free_gb and 4 * width <= cores)


def test_a_loader_counts_as_what_it_loads():
    assert fingerprint([lambda: 1]) == fingerprint([1]) != fingerprint([lambda: 2])
