"""What this computer offers."""

import os


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(share), cores or 1) if share.isdecimal() and int(share) else cores or 1


CORES = _cores()
"""How many threads a model may use. `OMP_NUM_THREADS` lowers it, as it does for torch."""
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that names the folder which a server's workers share."""
