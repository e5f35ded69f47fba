"""Print each fit beside R's figures, and exit with 1 if any disagrees."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from mlereg.datasets import load_turnout
from mlereg.replicate import textbook, turnout
from mlereg.replicate.figures import write_figures


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the replication; return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m mlereg.replicate", description=__doc__)
    parser.add_argument("--plots", type=Path, metavar="DIR", help="also write the figures to DIR")
    options, data = parser.parse_args(arguments), load_turnout()
    sections = [*turnout.against_r(data), *turnout.by_hand(data), *textbook.closed_forms()]
    print(*sections, sep="\n\n", end="\n\n")
    verdicts = [check.agrees for section in sections for check in section.checks]
    print(f"{sum(verdicts)} of {len(verdicts)} figures agree.")
    if options.plots:
        try:
            print("Wrote", *write_figures(data, options.plots), sep="\n  ")
        except (ImportError, OSError) as error:
            parser.exit(2, f"The figures were not written. {error}\n")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
