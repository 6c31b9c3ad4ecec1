import sys

from threadpoolctl import threadpool_info, threadpool_limits

from benches import curve_mediator, curve_outcome, dynamic, screen

BENCHMARKS = screen.BENCHMARKS | curve_mediator.BENCHMARKS | curve_outcome.BENCHMARKS | dynamic.BENCHMARKS

print("BLAS:", ", ".join(sorted({str(pool.get("architecture")) for pool in threadpool_info()})))
for name in sys.argv[1:] or BENCHMARKS:
    with threadpool_limits(1):
        BENCHMARKS[name]()
