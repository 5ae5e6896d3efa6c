"""The versions of what a result depends on."""

import platform
from functools import cache

import qladder


@cache
def _installed(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def versions() -> dict[str, str]:
    """`{package: version}`, for Python and the installed packages that can change a result."""
    packages = "numpy", "scipy", "numba", "gymnasium", "jax", "equinox", "optax"
    found = {name: version for name in packages if (version := _installed(name))}
    return {"qladder": qladder.__version__, "python": platform.python_version(), **found}
