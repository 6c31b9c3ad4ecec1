import sys

from threadpoolctl import threadpool_limits

from tests.calibration import curve_mediator, curve_outcome, dynamic, screen

STUDIES = screen.STUDIES | curve_mediator.STUDIES | curve_outcome.STUDIES | dynamic.STUDIES

with threadpool_limits(1):
    for name in sys.argv[1:] or STUDIES:
        STUDIES[name]()
