"""Working out what is wrong with a log."""

from collections.abc import Mapping
from dataclasses import replace

from drivesim.fitting.evidence import Evidence, gather
from drivesim.fitting.restore.remedy import Remedy
from drivesim.logs.log import Log

REMEDIES: dict[str, type[Remedy]] = {}


def diagnose(log: Log, held_out: frozenset[int], chosen: Mapping[str, bool]) -> Evidence:
    """As `gather`, with a remedy for each of the `chosen_degradations` that the log shows."""
    remedies = [REMEDIES[name](certain) for name, certain in chosen.items() if name in REMEDIES]
    for remedy in remedies:
        log = remedy.screened(log, held_out)
    tracked = log
    for remedy in remedies:
        tracked = remedy.for_alignment(tracked) if remedy.finding else tracked
    evidence = gather(log, held_out, tracked)
    for remedy in remedies:
        evidence = remedy.examined(evidence)
        if remedy.finding:
            evidence = replace(evidence, remedies=(*evidence.remedies, remedy))
    return evidence
