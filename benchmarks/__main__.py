"""Run the measurements, print their table, and draw it."""

import argparse
import os
from importlib import import_module

from memagent import MemagentError

from .figures import HEADER, ROOT, Figure, Unavailable, draw

PARTS: tuple[str, ...] = (
    "cost",
    "waiting",
    "local_cache",
    "overhead",
    "long_run",
    "proxy",
    "startup",
    "recall",
)
PARTS += ("chat", "first_token", "masking", "stats", "holdout", "hook", "labelled")
_KEPT = ("MEMAGENT_TEST_", "MEMAGENT_API_KEY")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    real = parser.add_argument_group("for the part `labelled`", argument_default=argparse.SUPPRESS)
    real.add_argument("--model", help="the memory model; by default `rules`")
    real.add_argument("--base-url", help="its server")
    real.add_argument("--preset", dest="presets", action="append", help="only this one; may be repeated")
    real.add_argument(
        "--set", dest="sets", action="append", help="airline, coding, rule-cases, swe-bench or terminal"
    )
    real.add_argument("--runs", type=int, help="only the first so many runs of each set")
    options = vars(parser.parse_args())
    parts = options.pop("parts") or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in [name for name in os.environ if name.startswith("MEMAGENT_") and not name.startswith(_KEPT)]:
        del os.environ[name]
    figures: list[Figure] = []
    print(HEADER, flush=True)
    for part in parts:
        try:
            for figure in import_module(f"{__package__}.{part}").measure(
                **options if part == "labelled" else {}
            ):
                figures.append(figure)
                print(figure.row(), flush=True)
        except Unavailable as reason:
            print(f"| {part} | | | | | not run | {reason} |", flush=True)
        except MemagentError as error:
            parser.error(str(error))
    if figures:
        draw(figures, picture := ROOT / "build/performance.png")
        print(f"\nDrawn in {picture}")


if __name__ == "__main__":
    main()
