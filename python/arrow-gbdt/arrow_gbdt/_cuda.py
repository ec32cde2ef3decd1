"""Where pip has put NVIDIA's libraries."""

from importlib.util import find_spec
from pathlib import Path


def nvidia_package_folders() -> list[Path]:
    """The folders on Python's path that have the package `nvidia`, even with no venv active."""
    nvidia = find_spec("nvidia")
    return [Path(it).parent for it in (nvidia and nvidia.submodule_search_locations) or ()]
