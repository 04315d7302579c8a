"""How much of this machine the process may use."""

import os


def usable_cores() -> int:
    """This process's, which in a container may be fewer than the host's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
