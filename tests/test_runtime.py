"""How a call behaves as a guest in someone else's process."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.screen.calls import assert_same, run

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


@posix_only
@pytest.mark.parametrize("test", ["score", "f"])
def test_ctrl_c_stops_hours_of_work(visits, mediators, test):
    """The signal comes from a Python thread, which can only run if the GIL is released."""
    timer = threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        run(visits, mediators, test=test, n_permutations=10**8)
    timer.join()
    assert run(visits, mediators).selected


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_the_same_result(visits, mediators):
    in_parent = run(visits, mediators)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(run, (visits, mediators)).get(timeout=120), in_parent)


def test_calls_from_several_threads_do_not_mix(visits, mediators):
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda seed: run(visits, mediators, rng=seed), range(4)))
    for seed, fit in enumerate(fits):
        assert_same(fit, run(visits, mediators, rng=seed))


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), ("auto", False)])
def test_progress_bar(visits, mediators, capsys, progress, shown):
    run(visits, mediators, progress=progress)
    output = capsys.readouterr()
    assert ("Permutations" in output.err, output.out) == (shown, "")


def test_importing_loads_no_plotting_or_command_line_library():
    code = "import sys, fmcore; print(*sorted({'matplotlib', 'click', 'jinja2', 'tqdm'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
