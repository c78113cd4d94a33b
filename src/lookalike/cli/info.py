"""`lookalike info`."""

import platform

from lookalike import __version__, extras
from lookalike.cli.output import say

LIBRARIES = ("numpy", "numba", "polars", "scikit-learn")


def info() -> None:
    """Show the instruction set and threads that searches use, the extras, and versions.

    Example: `lookalike info`
    """
    from importlib.metadata import version

    from lookalike.search import describe_machine

    facts = {"lookalike": __version__, **describe_machine()}
    for extra in extras.EXTRAS:
        missing = f'not installed: pip install "lookalike[{extra}]"'
        facts[f"[{extra}] extra"] = "installed" if extras.installed(extra) else missing
    facts["python"] = f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    facts |= {library: version(library) for library in LIBRARIES}
    width = max(map(len, facts))
    for name, value in facts.items():
        say(f"{name:<{width}}  {value}")
