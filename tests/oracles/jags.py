"""Runs the jags program on a model file."""

import subprocess
from pathlib import Path

import numpy as np


def _dump(values):
    def literal(value):
        value = np.asarray(value, dtype=float)
        cells = ", ".join(map(repr, value.ravel(order="F").tolist()))
        shape = ", ".join(f"{size}L" for size in value.shape)
        return f"structure(c({cells}), .Dim = c({shape}))" if value.ndim > 1 else f"c({cells})"

    return "".join(f'"{name}" <- {literal(value)}\n' for name, value in values.items())


def run_jags(model, data, start, monitors, warmup, draws, folder, modules=()):
    """One chain's draws, by node name such as "theta[1,2,3]"."""
    folder = Path(folder)
    (folder / "data.R").write_text(_dump(data))
    (folder / "start.R").write_text(
        _dump(start) + '".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- 1\n'
    )
    script = [
        *(f"load {module}" for module in modules),
        f'model in "{model}"',
        'data in "data.R"',
        "compile, nchains(1)",
    ]
    script += [
        'parameters in "start.R"',
        "initialize",
        f"update {warmup}",
        *(f"monitor {name}" for name in monitors),
    ]
    (folder / "script").write_text("\n".join([*script, f"update {draws}", "coda *", "exit", ""]))
    log = subprocess.run(["jags", "script"], cwd=folder, capture_output=True, text=True, check=False)
    assert (folder / "CODAchain1.txt").exists(), log.stdout + log.stderr
    values = np.loadtxt(folder / "CODAchain1.txt")[:, 1]
    index = (line.split() for line in (folder / "CODAindex.txt").read_text().splitlines())
    return {name: values[int(first) - 1 : int(last)] for name, first, last in index}
