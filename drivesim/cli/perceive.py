"""`drivesim perceive`"""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from drivesim.cli.console import aligned, progress, warn
from drivesim.cli.markup import is_document
from drivesim.cli.outputs import require_file_output, require_writable, writing
from drivesim.cli.perceive_page import agreement_note, measure_note, page, regressions, score_table
from drivesim.cli.pool import chosen_pool
from drivesim.cli.render import chosen
from drivesim.errors import InputError
from drivesim.evaluate.perception import Baseline, Results, Suite, Thresholds, perceive
from drivesim.evaluate.perception.run import GENERATOR
from drivesim.evaluate.perception.stamps import write_json
from drivesim.files import atomic_file
from drivesim.jobs.folders import own_folder
from drivesim.logs.open import open_log

_BELOW_BASELINE = 3


def _is_result(path: Path) -> bool:
    with path.open("rb") as file:
        return f'"generator": "{GENERATOR}"'.encode() in file.read(64)


def run(options: Namespace) -> int:
    suite, thresholds = Suite.load(options.suite), Thresholds(options.min_score, options.confident)
    baseline = options.baseline and Baseline(options.baseline, options.tolerance)
    page_path, json_path = options.output / "index.html", options.output / "perception.json"
    if baseline and json_path.exists() and json_path.samefile(options.baseline):
        raise InputError(f"{options.baseline}: this run would replace its own baseline; copy that elsewhere first")
    pool = chosen_pool(options)
    scene, rig, frames = chosen(options)
    log = options.log and open_log(options.log, options.sequence, boxes=options.box_file, mapping=options.mapping)
    require_writable(options.output)
    with own_folder(options.output, "perceive") as private, progress() as report:
        require_file_output(page_path, "a perception page", page_path.name, partial(is_document, "perception"))
        require_file_output(json_path, "a perception result", json_path.name, _is_result)
        with redirect_stdout(sys.stderr):  # a detector may print
            result = perceive(
                scene,
                Results(options.results) if options.results else options.model,
                suite=suite,
                rig=rig,
                frames=frames,
                every=options.every,
                seed=options.seed,
                thresholds=thresholds,
                against=options.against,
                log=log,
                baseline=baseline,
                cache=private,
                progress=report,
                pool=pool,
                device=options.device,
            )
        report("Drawing the page", 1)
        html = page(scene, suite, rig, result)
        with writing(options.output), atomic_file(page_path) as draft:
            draft.write_text(html, "utf-8", newline="\n")
            write_json(json_path, result)
    warn(result["warnings"])
    if options.json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        for kind, scores in result["boxes"].items():
            print(f"{kind.upper()} boxes", aligned(score_table(result, scores)), measure_note(scores), sep="\n")
            print(agreement_note(scores["agreement"]), end="\n\n")
    print(page_path, file=sys.stderr if options.json else sys.stdout)
    for fall in regressions(result):
        print(f"drivesim: below the baseline: {fall}", file=sys.stderr)
    return _BELOW_BASELINE if regressions(result) else 0
