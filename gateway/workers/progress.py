"""Tells a busy worker from a frozen one."""

from pathlib import Path


def cpu_ticks(pid: int) -> int:
    """The CPU time that a process has used. It is 0 for one that is gone, and on a system with no /proc."""
    try:
        after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return 0
    user, system = after_name[11:13]
    return int(user) + int(system)
