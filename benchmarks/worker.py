"""One side of a comparison, in a process of its own. It must import in both Stretto's and Coqui's environment.

Requests arrive as JSON lines on standard input, and each gets a JSON line back.
"""

import importlib
import json
import os
import resource
import sys
import time

import torch


def kept_for_backward(side, batch) -> int:
    """Bytes that autograd holds after a forward pass, counting each storage once and the weights not at all."""
    weights = {parameter.untyped_storage().data_ptr() for parameter in side.parameters()}
    storages = {}

    def note(tensor):
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weights:
            storages[storage.data_ptr()] = storage  # held, so that no address is used twice
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        side.loss(batch)
    return sum(storage.nbytes() for storage in storages.values())


def profile(side, batch, device: str) -> dict:
    """One step's costliest kernels or, on a CPU, operations: their calls and microseconds."""
    activity = torch.profiler.ProfilerActivity.CPU if device == "cpu" else torch.profiler.ProfilerActivity.CUDA
    with torch.profiler.profile(activities=[activity]) as profiler:
        side.step(batch)
    rows = [
        {
            "name": each.key[:200],
            "calls": each.count,
            "microseconds": each.self_cpu_time_total if device == "cpu" else each.self_device_time_total,
        }
        for each in profiler.key_averages()
    ]
    rows = sorted((row for row in rows if row["microseconds"]), key=lambda row: -row["microseconds"])
    return {key: sum(row[key] for row in rows) for key in ("calls", "microseconds")} | {"costliest": rows[:40]}


def serve(module: str, family: str, threads: int, device: str, settings: dict) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the toolkit prints must not be read as an answer
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    side = importlib.import_module(module).build(family, device, settings)
    for line in sys.stdin:
        request = json.loads(line)
        if request["do"] == "describe":
            answer = {"parameters": sum(p.numel() for p in side.parameters()), "version": side.version}
            answer["torch"] = torch.__version__
            answer["path"] = side.path
        elif request["do"] == "memory":
            answer = {"bytes": kept_for_backward(side, side.batch(**request["shape"]))}
        elif request["do"] == "profile":
            answer = profile(side, side.batch(**request["shape"]), device)
        else:
            batch = side.batch(**request["shape"])
            started = time.perf_counter()
            loss = side.step(batch)  # it reads the loss last, which waits for a GPU
            answer = {"seconds": time.perf_counter() - started, "loss": loss}
            answer["peak_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            if device != "cpu":
                answer["peak_bytes"] = torch.cuda.max_memory_reserved()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4], json.loads(sys.argv[5]))
