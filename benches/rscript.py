import os
import shutil
import subprocess
import tempfile
from pathlib import Path


def r_seconds(script, data, *arguments):
    """What `script` prints for `data` on one thread, or None where R is not installed."""
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        command = [
            "Rscript",
            Path(__file__).with_name(script),
            Path(folder, "data.csv"),
            *map(str, arguments),
        ]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout)
