"""The processor, card and versions that a result belongs to."""

import json
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import torch

import stretto
from stretto.doctor.machine import device_name


def commit():
    """Of the code that is measured; None outside a clone."""
    command = ["git", "-C", Path(__file__).parent, "describe", "--always", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def describe(device):
    facts = {"python": platform.python_version(), "torch": torch.__version__, "stretto": stretto.__version__}
    facts["triton"] = next((found.version for found in metadata.distributions(name="triton")), None)
    facts |= {"processor": device_name(torch.device("cpu")), "threads": torch.get_num_threads()}
    if device == "cpu":
        return facts | {"card": None}
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU. Set GPU_PYTHON to a Python with a CUDA build of PyTorch.")
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        driver = subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()[0]
    except (OSError, subprocess.CalledProcessError):
        driver = None
    card = {"card": torch.cuda.get_device_name(), "cards": torch.cuda.device_count(), "driver": driver}
    return facts | card | {"cuda": torch.version.cuda, "cudnn": torch.backends.cudnn.version()}


def write_report(path, report):
    path.write_text(json.dumps(report, indent=2) + "\n")
