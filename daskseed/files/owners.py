"""Which process made a hidden folder, so that what a killed one left can be cleared, and nothing else."""

import os
import platform
import re
import uuid

import psutil


def owner_tag() -> str:
    """This machine, this process, and a token of its own."""
    return f"{platform.node()}.{os.getpid()}.{uuid.uuid4().hex[:8]}"


def process_of(name: str, prefix: str = "", suffix: str = "") -> int | None:
    """The process of this machine whose tag lies between this prefix and suffix, if the name has that form."""
    start = re.escape(f"{prefix}{platform.node()}.")
    match = re.fullmatch(rf"{start}(\d+)\.\w{{8}}{re.escape(suffix)}", name)
    return int(match[1]) if match else None


def is_abandoned(name: str, prefix: str = "", suffix: str = "") -> bool:
    """Whether a name has the tag of a process of this machine that no longer runs."""
    process = process_of(name, prefix, suffix)
    return process is not None and not psutil.pid_exists(process)
