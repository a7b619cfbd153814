import logging
import signal
import sys
from typing import Annotated

import typer

from .run import run

_MOST_SHOWN = 3


def main(
    faults: Annotated[int, typer.Option(min=1, help="How many faults.")] = 110,
    seed: Annotated[int, typer.Option(help="Fixes the order and the lengths of the faults.")] = 1,
    haste: Annotated[float, typer.Option(min=1, max=10, help="Divides leases and intervals.")] = 6,
    recheck: Annotated[bool, typer.Option(help="Without it, the run must report lost writes.")] = True,
):
    """Break servers and workers under load, then check the data. Exits 1 if a promise was broken."""
    # The writers' driver would remark on each crash.
    logging.getLogger("psycopg").setLevel(logging.ERROR)
    # So that the servers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = run(
        faults, seed, haste=haste, recheck=recheck, announce=lambda line: print(line, file=sys.stderr)
    )
    print(f"\n{report.faults.total()} faults in {report.seconds:.0f} s, with seed {seed}")
    for name, count in sorted(report.faults.items()):
        _line(name, count)
    print()
    _line("", *report.verdicts)
    columns = [
        v.figures | {name: len(cases) for name, cases in v.broken.items()} for v in report.verdicts.values()
    ]
    for name in columns[0]:
        _line(name, *(f"{column[name]:,}" for column in columns))
    print()
    for name, count in report.figures.items():
        _line(name, f"{count:,}")
    for name, cases in report.service.items():
        _line(name, len(cases))
    for promise, cases in report.broken.items():
        print(f"\nFAILED {promise}, such as", *cases[:_MOST_SHOWN], sep="\n  ")
    if report.broken:
        raise typer.Exit(1)
    print("\nEvery check passed.")


def _line(name, *values):
    print(f"{name:<44}", *(f"{value:>8}" for value in values))


typer.run(main)
