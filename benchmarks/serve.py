"""Time `stretto serve` on loopback: `python -m benchmarks.serve VOICE`. It needs Linux, and prints JSON."""

import argparse
import http.client
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

SENTENCES = (Path(__file__).parent / "sentences.txt").read_text(encoding="utf-8").splitlines()
PCM_BYTES_PER_SECOND = 2 * 24_000


def ask(port, text, kind="pcm"):
    """For each piece of the answer, the seconds since the request and its bytes."""
    body = json.dumps({"model": "tts-1", "voice": "alloy", "input": text, "response_format": kind})
    started, pieces = time.perf_counter(), []
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("POST", "/v1/audio/speech", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(response.read().decode())
        while piece := response.read1(1 << 20):
            pieces.append((time.perf_counter() - started, len(piece)))
    return pieces


def paragraph(start, count):
    return " ".join(SENTENCES[(start + index) % len(SENTENCES)] for index in range(count))


def first_audio(port, kind):
    seconds = [ask(port, paragraph(start, 2), kind)[0][0] for start in range(len(SENTENCES))]
    return {"median_seconds": statistics.median(seconds), "longest_seconds": max(seconds)}


def longest_gap(pieces):
    """The longest silence for a listener who starts to play at the first audio."""
    heard_until, longest = pieces[0][0], 0.0
    for arrival, size in pieces:
        longest = max(longest, arrival - heard_until)
        heard_until = max(heard_until, arrival) + size / PCM_BYTES_PER_SECOND
    return longest


def together(port, clients):
    with ThreadPoolExecutor(clients) as pool:
        answers = list(pool.map(lambda start: ask(port, paragraph(start, 10)), range(clients)))
    speeds = [sum(size for _, size in pieces) / PCM_BYTES_PER_SECOND / pieces[-1][0] for pieces in answers]
    return {
        "slowest_times_real_time": min(speeds),
        "longest_first_audio_seconds": max(pieces[0][0] for pieces in answers),
        "longest_gap_seconds": max(map(longest_gap, answers)),
    }


def memory(port, pid, requests):
    """Resident megabytes after each tenth of the requests. Their texts differ, so that no cache stays small by luck."""
    rng, words, sizes = random.Random(0), re.findall(r"\w+", " ".join(SENTENCES).lower()), []
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            texts = [" ".join(rng.choices(words, k=rng.randint(1, 8))) + "." for _ in range(requests // 10)]
            list(pool.map(lambda text, kind: ask(port, text, kind), texts, ["mp3", "pcm", "wav", "flac"] * requests))
            sizes.append(
                round(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6)
            )
    return sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", help="an English voice")
    parser.add_argument("--requests", type=int, default=2000, help="over which memory is watched")
    parser.add_argument("--clients", type=int, default=8)
    options = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # the server inherits them
    command = [sys.executable, "-m", "stretto", "serve", options.voice, "--port", "0", "--no-wyoming"]
    environment = {name: value for name, value in os.environ.items() if name != "STRETTO_API_KEY"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            port = int(re.findall(r":(\d+)/v1", server.stdout.readline() or sys.exit("The server did not start."))[0])
            results = {
                "first_audio": {kind: first_audio(port, kind) for kind in ("pcm", "wav", "mp3", "opus", "aac")},
                "together": together(port, options.clients),
                "resident_mb": memory(port, server.pid, options.requests),
            }
        finally:
            server.terminate()
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
