import ctypes
import time
from pathlib import Path


def best_seconds(calls, repeats=5):
    """The fastest time of each call. They take turns, so that drift in the machine hits all alike."""
    seconds = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            turn = time.perf_counter()
            while (start := time.perf_counter()) < turn + 0.1:
                call()
                seconds[name].append(time.perf_counter() - start)
    return {name: min(values) for name, values in seconds.items()}


def report(title, seconds, ours="fmcore"):
    print(f"\n{title}")
    for name, value in seconds.items():
        ratio = "" if name == ours else f"{value / seconds[ours]:9.2f} x {ours}"
        print(f"  {name:42}{value:9.4f} s{ratio}", flush=True)


def extra_megabytes(call):
    """How far `call` raises the peak resident size. Linux only."""

    def megabytes(field):
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) / 1024

    ctypes.CDLL(None).malloc_trim(0)  # Memory that was freed earlier would hide new use.
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS:")
    call()
    return megabytes("VmHWM:") - before
