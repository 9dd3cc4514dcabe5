"""The shape of the register tiles on this processor, and the settings that change it."""

import os
from dataclasses import dataclass

from llvmlite import binding

from daskseed.errors import ArgumentError

LEAST, SECOND, LABEL, SQUARED_LENGTH = range(4)
"""The lines of a search's state, which has a column for each row of a panel."""


@dataclass(frozen=True)
class Target:
    vector_bytes: int
    vectors: int  # side by side in a panel
    plain: bool = False  # use the tiles' twin in plain numba
    byte_lanes: int = 0  # the sums in a vector of products of bytes: 16 with VNNI, 8 with AVX2, and else none

    @property
    def panel_bytes(self) -> int:
        return self.vector_bytes * self.vectors


def _setting(name: str, *choices: str) -> str | None:
    value = os.environ.get(name, "").strip().lower()
    if value and value not in choices:
        raise ArgumentError(f"{name}={value} is not known; set it to one of {', '.join(choices)}, or unset it.")
    return value or None


def _target() -> Target:
    features = binding.get_host_cpu_features()
    widest = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
    vector_bytes = int(_setting("DASKSEED_VECTOR_BYTES", "16", "32", "64") or widest)
    # A tile keeps six centres' sums for each vector in registers, and x86 has only 16 of them before AVX-512.
    vectors = 2 if features.get("sse2") and vector_bytes < 64 else 4
    plain = _setting("DASKSEED_KERNELS", "llvm", "plain") == "plain"
    # numba may be told to compile for another processor than the host.
    is_for_host = not any(os.environ.get(f"NUMBA_{name}") for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX"))
    has_avx2 = features.get("avx2") and vector_bytes >= 32
    byte_lanes = 16 if features.get("avx512vnni") and vector_bytes == 64 else 8 if has_avx2 else 0
    return Target(vector_bytes, vectors, plain, byte_lanes if is_for_host and not plain else 0)


TARGET = _target()
