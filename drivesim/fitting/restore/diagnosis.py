"""Working out what is wrong with a log."""

from collections.abc import Mapping
from dataclasses import replace

from drivesim.fitting.alignment import Alignment, align
from drivesim.fitting.evidence import Evidence, gather
from drivesim.fitting.movers import find_movers
from drivesim.fitting.restore.blur import Blur
from drivesim.fitting.restore.dark import Dark
from drivesim.fitting.restore.fog import Fog
from drivesim.fitting.restore.particles import Particles
from drivesim.fitting.restore.remedy import Remedy
from drivesim.fitting.restore.resolution import Resolution
from drivesim.logs.log import Log

REMEDIES: dict[str, type[Remedy]] = {
    "dark": Dark,
    "particles": Particles,
    "fog": Fog,
    "blur": Blur,
    "resolution": Resolution,
}


def screen(log: Log, held_out: frozenset[int], chosen: Mapping[str, bool]) -> tuple[Log, list[Remedy]]:
    remedies = [REMEDIES[name](certain) for name, certain in chosen.items() if name in REMEDIES]
    for remedy in remedies:
        log = remedy.screened(log, held_out)
    return log, remedies


def align_screened(log: Log, held_out: frozenset[int], remedies: list[Remedy]) -> Alignment:
    for remedy in remedies:
        log = remedy.for_alignment(log) if remedy.finding else log
    return align(log, held_out, find_movers)


def diagnose(
    log: Log, held_out: frozenset[int], chosen: Mapping[str, bool], aligned: Alignment | None = None
) -> Evidence:
    """As `gather`, with a remedy for each of the `chosen_degradations` that the log shows."""
    log, remedies = screen(log, held_out, chosen)
    evidence = gather(log, held_out, aligned or align_screened(log, held_out, remedies))
    for remedy in remedies:
        evidence = remedy.examined(evidence)
        if remedy.finding:
            evidence = replace(evidence, remedies=(*evidence.remedies, remedy))
    return evidence
