"""Runs commands on a Ray cluster of two nodes, which lives on loopback for as long as this script does.

    python ray_nodes.py COMMANDS.json

Then it maps jobs during which a worker and a whole node are killed, and leaves what it saw in seen.json.
"""

import json
import os
import secrets
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

# The first makes Ray take 127.0.0.1 for its address, and listen only there. It would otherwise ask for a route outside.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
os.environ.update(RAY_DEDUP_LOGS="0")  # as the command line does before it imports Ray
os.environ.update(
    RAY_AUTH_TOKEN=secrets.token_hex(32), RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0"
)

import psutil
import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster

from drivesim import InputError
from drivesim.cli import main
from drivesim.jobs import Job, Needs, Pool, cluster

# With no dashboard and no statistics, this server is still started, and it asks cloud metadata services where it is.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *_, **__: None
NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "resources": {"TPU": 0}}  # a TPU would be looked up there too
SMALL = Needs(1e6, 1, cores=1)


def whereabouts(n, folder, report):
    Path(f"begun-{n}").write_text(node := ray.get_runtime_context().get_node_id())
    if n == 0 and not Path("died").exists():
        Path("died").touch()
        psutil.Process().kill()
    while not Path("go").exists():
        report("Waiting", 0.5)
        time.sleep(0.05)
    (folder / "node").write_text(node)


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def listening():
    found = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            found |= {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
    return sorted(found)


def refusal(pool):
    try:
        list(pool.map(lambda *_: None, [Job("none", 0, None)], Path("refused"), SMALL))
    except InputError as error:
        return str(error)


def observed(nodes, second):
    commands = json.loads(Path(sys.argv[1]).read_text())
    seen = {"statuses": [main([*command, "--cluster", nodes.address]) for command in commands]}

    def kill_the_second_node(_, share):
        if share == 0.5 and not Path("go").exists():  # both jobs are waiting
            seen["listening"] = listening()
            seen["nodes_at_first"] = len({Path(f"begun-{n}").read_text() for n in range(2)})
            workers = psutil.Process(second.all_processes["raylet"][0].process.pid).children(recursive=True)
            nodes.remove_node(second, allow_graceful=False)
            kill(workers)  # as when a machine is lost
            Path("go").touch()

    pool, jobs = Pool(2, nodes.address), [Job(str(n), n, None) for n in range(2)]
    results = pool.map(whereabouts, jobs, Path("kept"), SMALL, kill_the_second_node)
    seen["finished_on_head"] = [(result / "node").read_text() == nodes.head_node.node_id for result in results]

    real, cluster.source_fingerprint = cluster.source_fingerprint, lambda: "another"
    seen["other_version"] = refusal(pool)
    cluster.source_fingerprint, Path.touch = real, lambda _: None
    return seen | {"other_files": refusal(pool)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ray") as temp_dir:
        os.environ["RAY_TMPDIR"] = temp_dir  # short, since it holds sockets
        nodes = Cluster()
        try:
            nodes.add_node(**NODE, include_dashboard=False, no_monitor=True)
            Path("seen.json").write_text(json.dumps(observed(nodes, nodes.add_node(**NODE))))
        finally:
            ray.shutdown()
            left = psutil.Process().children(recursive=True)
            nodes.shutdown()
            kill(left)
