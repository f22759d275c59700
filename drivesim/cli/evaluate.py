"""`drivesim evaluate`"""

import json
import sys
from argparse import Namespace
from functools import partial

from drivesim.cli.console import aligned, progress, warn
from drivesim.cli.evaluate_page import page, tables
from drivesim.cli.markup import is_document
from drivesim.cli.outputs import require_file_output, writing
from drivesim.evaluate import evaluate
from drivesim.files import atomic_file
from drivesim.logs.open import open_log
from drivesim.scene.graph import Scene


def run(options: Namespace) -> None:
    if options.output:
        require_file_output(options.output, "an evaluation page", "evaluation.html", partial(is_document, "evaluation"))
    scene = Scene.load(options.scene)
    log = open_log(options.log, options.sequence, boxes=options.box_file, mapping=options.mapping)
    warn(log.warnings)
    with progress() as report:
        result = evaluate(scene, log, cameras=options.cameras, lpips=options.lpips, progress=report)
        if options.output:
            report("Drawing the page", 1)
            html = page(scene, log, result)
            with writing(options.output), atomic_file(options.output.resolve()) as draft:
                draft.write_text(html, "utf-8", newline="\n")
    if options.json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        print(f"{result['log']}: {result['split']['note']}")
        for table in tables(result):
            print(f"\n{aligned(table)}")
    if options.output:
        print(options.output, file=sys.stderr if options.json else sys.stdout)
