"""Finds the files of a published model."""

import json
from pathlib import Path
from typing import Any


def model_file(model: str, name: str) -> Path:
    """The file `name` in the folder `model`, or else in the Hugging Face repository of that id."""
    if Path(model).is_dir():
        if not (path := Path(model, name)).is_file():
            raise SystemExit(f"the folder {model} has no {name}")
        return path

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"{model} is no folder, and the hub did not give {name}: {error}"
        ) from None


def model_config(model: str) -> dict[str, Any]:
    return dict(json.loads(model_file(model, "config.json").read_text(encoding="utf-8")))
