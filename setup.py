"""Compiles every .pyx file in the package. The rest of the build is in pyproject.toml."""

import gc
import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# STREAM_NB_CHECKED=1 builds with bounds checks, AddressSanitizer and UBSan: see .ci/sanitize.
CHECKED = os.environ.get("STREAM_NB_CHECKED") == "1"
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]

# No -ffast-math and no implicit fused multiply-add: the two-double mean needs exact rounding.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
# A second way into each constructor doubles its code, and no hot loop calls a class.
FLAGS += ["-DCYTHON_VECTORCALL_TPNEW=0"]
if CHECKED:
    FLAGS += ["-O1", "-g1", *SANITIZERS]

BUILD = "build/checked" if CHECKED else "build/cython"
JOBS = os.cpu_count()

# Cython's syntax trees are large and stay alive, so collecting often wastes a third of its time.
gc.set_threshold(1_000_000)


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=["."],
        depends=[str(header) for header in Path("stream_nb").rglob("*.h")],
        extra_compile_args=[] if sys.platform == "win32" else FLAGS,
        extra_link_args=SANITIZERS if CHECKED else [],
    )


def translated() -> list[Extension]:
    Path(BUILD).mkdir(parents=True, exist_ok=True)
    # Cython's own support code is compiled once, here, rather than into every module.
    support = Extension(
        "stream_nb._support", [f"{BUILD}/_support.c"], extra_compile_args=["-O2", "-g0"]
    )
    modules = cythonize(
        [*map(extension, sorted(Path("stream_nb").rglob("*.pyx"))), support],
        build_dir=BUILD,
        nthreads=JOBS,
        shared_utility_qualified_name=support.name,
        compiler_directives={
            "language_level": 3,
            "binding": False,
            "auto_pickle": False,
            "annotation_typing": False,
            "boundscheck": CHECKED,
            "wraparound": False,
            "initializedcheck": CHECKED,
            "cdivision": True,
        },
    )
    # The largest go first, so that no core is left to finish one alone.
    return sorted(modules, key=lambda module: os.path.getsize(module.sources[0]), reverse=True)


# Where Cython's workers are spawned, each of them imports this file.
if __name__ == "__main__":
    setup(ext_modules=translated(), options={"build_ext": {"parallel": JOBS}})
