import sys

from threadpoolctl import threadpool_info, threadpool_limits

from benches import curve_mediator, screen

BENCHMARKS = screen.BENCHMARKS | curve_mediator.BENCHMARKS

print("BLAS:", ", ".join(sorted({str(pool.get("architecture")) for pool in threadpool_info()})))
for name in sys.argv[1:] or BENCHMARKS:
    # Entries that time fmcore alone leave BLAS as a user would find it.
    with threadpool_limits(None if name.endswith(("threads", "defaults")) else 1):
        BENCHMARKS[name]()
