import json
from pathlib import Path

import pandas as pd
import pytest

REFERENCE = Path(__file__).parent / "reference"
# Other people's data is not part of the repository; tests that need it skip without this folder.
SHARED = Path(__file__).parents[2] / "shared"


def shared(relative):
    if not (SHARED / relative).exists():
        pytest.skip(f"../shared/{relative} is absent")
    return SHARED / relative


def reference_case(folder, name):
    """The input table and R's results."""
    path = REFERENCE / folder / f"{name}.json"
    path = path if path.exists() else shared(f"reference/{folder}/{name}.json")
    expected = json.loads(path.read_text())
    return pd.read_csv(path.parent / expected["data"]), expected
