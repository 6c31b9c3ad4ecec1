import sys

from threadpoolctl import threadpool_limits

from tests.calibration import curve_mediator, screen

STUDIES = screen.STUDIES | curve_mediator.STUDIES

with threadpool_limits(1):
    for name in sys.argv[1:] or STUDIES:
        STUDIES[name]()
