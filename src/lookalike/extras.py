"""The optional dependencies, and what to tell someone who lacks one."""

from importlib.util import find_spec

EXTRAS = {
    "torch": ("torch",),
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "dask": ("cryptography", "dask", "distributed"),
    "plot": ("matplotlib",),
}


def installed(extra: str) -> bool:
    """Whether an extra's packages are present. None of them is imported."""
    return all(find_spec(module) for module in EXTRAS[extra])


def require(extra: str, feature: str) -> None:
    """Raise an `ImportError` that gives the install command, unless the extra is present."""
    if not installed(extra):
        raise ImportError(f'{feature} needs the [{extra}] extra: pip install "lookalike[{extra}]"')
