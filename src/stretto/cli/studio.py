"""`stretto studio`."""

import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

import stretto
from stretto.events import Event, Listening
from stretto.workbench import FOLDER, PORT


def _print_address(event: Event) -> None:
    if isinstance(event, Listening):
        print(f"The studio is at {event.url}\nCtrl-C saves any training, and closes it.", flush=True)


def studio(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Holds a dataset for each voice.")] = Path(FOLDER),
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any that is free.")] = PORT,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Record, correct, train and listen in the browser."""
    # A signal is how a server is meant to end, so it gives status 0.
    stop = threading.Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        stretto.studio(folder, port=port, browser=not no_browser, on_event=_print_address, stop=stop)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
