"""Compiles every .pyx file in the package. The rest of the build is in pyproject.toml."""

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
if CHECKED:
    FLAGS += ["-O1", "-g1", *SANITIZERS]

BUILD = "build/checked" if CHECKED else "build/cython"
JOBS = os.cpu_count()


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
    support = Extension("stream_nb._support", [f"{BUILD}/_support.c"], extra_compile_args=["-g0"])
    return cythonize(
        [*map(extension, sorted(Path("stream_nb").rglob("*.pyx"))), support],
        build_dir=BUILD,
        nthreads=JOBS,
        shared_utility_qualified_name=support.name,
        compiler_directives={
            "language_level": 3,
            "binding": True,
            "auto_pickle": False,
            "annotation_typing": False,
            "boundscheck": CHECKED,
            "wraparound": False,
            "initializedcheck": CHECKED,
            "cdivision": True,
        },
    )


# Where Cython's workers are spawned, each of them imports this file.
if __name__ == "__main__":
    setup(ext_modules=translated(), options={"build_ext": {"parallel": JOBS}})
