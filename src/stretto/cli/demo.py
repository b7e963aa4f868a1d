"""`stretto demo`."""

from pathlib import Path
from typing import Annotated

import typer

from stretto.display import printable


def demo(out: Annotated[Path, typer.Option(help="The folder for the run and its WAV.")] = Path("stretto-demo")) -> None:
    """Train a small voice on the built-in synthetic corpus, and speak a sentence."""
    from stretto.demo.run import SENTENCE, run_demo

    print(f'Wrote {printable(str(run_demo(out)))}: "{SENTENCE}"')
    print("Next, train on your own recordings: stretto train MY_RECORDINGS")
