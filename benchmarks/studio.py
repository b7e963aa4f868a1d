"""How long the studio takes to open a prepared dataset of LJSpeech's 13,100 clips.

    python -m benchmarks.studio FOLDER [--clips N] [--browser PATH]

FOLDER keeps the generated dataset and its cache. Each trial starts a new server and a new tab, and lasts from the
address being entered until the first clip is shown with its waveform. Exits with 1 on a miss.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.scale import generate

SECONDS, TRIALS = 2.0, 3


def trial(browser, voices, name):
    """Seconds until it has opened, and the server's CPU seconds from start to end."""
    command = [sys.executable, "-m", "stretto", "studio", voices, "--port", "0", "--no-browser"]
    server, page = subprocess.Popen(command, stdout=subprocess.PIPE, text=True), browser.new_page()
    try:
        url = re.search(r"http://\S+", server.stdout.readline())[0]
        started = time.perf_counter()
        page.goto(f"{url}#/{name}/correct")
        page.locator(".clip .whole").first.wait_for()
        opened = time.perf_counter() - started
    finally:
        page.close()
        server.terminate()
    usage = os.wait4(server.pid, 0)[2]
    return opened, usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clips", type=int, default=13_100)
    parser.add_argument("--browser", default=shutil.which("chromium"))
    options = parser.parse_args()
    os.environ["STRETTO_CACHE"] = str(options.folder.resolve() / "cache")
    from stretto.workbench.checking import Review, prepared
    from stretto.workbench.clips import Clips
    from stretto.workbench.folder import VoiceFolder

    voices, name = options.folder.resolve() / "voices", f"clips-{options.clips}"
    generate(voices / name, options.clips)
    (voice := VoiceFolder(voices / name)).choose("", one_speaker=True)  # tones have many pitches
    if not Review(clips := Clips(voice)).summary()["checked"]:
        prepared(clips)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=options.browser)
        times = [trial(browser, voices, name) for _ in range(TRIALS)]
    opened, cpu = map(statistics.median, zip(*times, strict=True))
    print(f"{options.clips:,} clips open in {opened:.2f} s. The server took {cpu:.2f} CPU s, with its start.")
    sys.exit(f"Missed: that is over {SECONDS:g} s." if opened >= SECONDS else 0)


if __name__ == "__main__":
    main()
