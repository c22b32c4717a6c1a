"""`python -m snakemake`, without about two seconds of garbage collection and waiting at exit.

The launcher runs this file by its path, so it imports nothing from vosflow.
"""

import gc
import threading

# The allocations between collections. Snakemake's imports create about 300,000 permanent objects.
GC_THRESHOLD = 1_000_000


def run_snakemake() -> None:
    gc.set_threshold(GC_THRESHOLD)
    from snakemake.cli import main

    try:
        main()
    finally:
        # The job rate limiter starts a one-second timer for each job, which the exit would await.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()
        gc.freeze()


if __name__ == "__main__":
    run_snakemake()
