"""The models that benchmarks run on. They are made or downloaded once, into `build/models`."""

import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "build" / "models"
PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def exported(folders=(), suffix=".onnx"):
    """The models in some folders, or else those of `exports.py`."""
    if not folders and not (FOLDER / "exported").exists():  # torch stays out of this process
        command = [sys.executable, "-m", "tools.benchmarks.exports", FOLDER / "unfinished"]
        subprocess.run(command, check=True)
        (FOLDER / "unfinished").rename(FOLDER / "exported")
    return [path for x in folders or [FOLDER / "exported"] for path in sorted(x.glob(f"*{suffix}"))]


def published():
    from huggingface_hub import hf_hub_download

    FOLDER.mkdir(parents=True, exist_ok=True)
    paths = {name: FOLDER / f"{name}.onnx" for name in PUBLISHED}
    for name, path in paths.items():
        if not path.exists():
            shutil.copyfile(hf_hub_download(*PUBLISHED[name]), path)
    return paths
