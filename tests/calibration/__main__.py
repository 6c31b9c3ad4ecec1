import sys

from threadpoolctl import threadpool_limits

from tests.calibration import screen

STUDIES = screen.STUDIES

with threadpool_limits(1):
    for name in sys.argv[1:] or STUDIES:
        STUDIES[name]()
