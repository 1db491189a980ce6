"""The files under the paths that a command was given."""

from collections.abc import Iterable
from pathlib import Path

from studies.core.errors import Refusal


def walk(paths: Iterable[Path]) -> list[tuple[str, Path]]:
    """Each file once, with a name that starts at the folder given, since that name can say that it holds masks."""
    found: dict[Path, tuple[str, Path]] = {}
    for path in paths:
        if not path.exists():
            raise Refusal(f"There is no file or folder {path}.")
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                inner = file.relative_to(path).as_posix() if path.is_dir() else ""
                name = f"{path.resolve().name.lstrip('.')}/{inner}".lstrip("/") if inner else file.name
                found.setdefault(file.absolute(), (name, file))
    return list(found.values())
