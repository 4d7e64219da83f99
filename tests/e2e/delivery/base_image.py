"""A base image made with no registry: conda-forge's Python over this machine's C library and shell."""

import asyncio
import re
import shutil
import sys
from pathlib import Path

from tests.e2e.delivery.support import download_environment
from tests.harness.paths import ROOT
from tests.harness.process import run
from tests.harness.tools import CHANNELS

# The wheels are downloaded by this interpreter, so the image needs the same version.
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
C_LIBRARIES = ("libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1")
# Each byte of the base is archived and hashed several times.
UNUSED = (
    *("conda-meta", "include", "man", "share", "bin/sqlite*", "lib/terminfo", "lib/*.a", "lib/libpython*"),
    *("lib/libicu*", "lib/libsqlite*", "lib/*tcl*", "lib/libtk*", "lib/tk*", f"lib/python{PYTHON}/idlelib"),
)

# Compiling every module of the dependencies would be the largest cost of the build.
CONTAINERFILE = """
FROM scratch
COPY root /
ENV PATH=/usr/local/bin:/bin LD_LIBRARY_PATH=/usr/local/lib PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
ENV PIP_COMPILE=0
"""


def write_context(directory):
    """pip finds its packages in a volume at /wheels, so the build needs no network."""
    root = directory / "root"
    run(sys.executable, "-m", __name__, root / "usr/local", env=download_environment(), cwd=ROOT)
    for path in {path for pattern in UNUSED for path in (root / "usr/local").glob(pattern)}:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    linked = [Path(path) for path in re.findall(r"/\S+", run("ldd", "/bin/sh"))]
    libc = next(path for path in linked if path.name.startswith("libc."))
    for path in (Path("/bin/sh"), *linked, *(libc.with_name(name) for name in C_LIBRARIES)):
        copy = root / path.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    (directory / "Containerfile").write_text(CONTAINERFILE)
    return directory


async def _install(prefix):
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(CHANNELS, [f"python {PYTHON}.*", "libstdcxx"], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    # In a child, because rattler leaves a threaded runtime behind.
    asyncio.run(_install(sys.argv[1]))
