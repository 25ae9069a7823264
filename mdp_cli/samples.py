"""The bundled samples."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_IN_CHECKOUT = _PACKAGE.parent / "sample_mdps"
FOLDER = _IN_CHECKOUT if _IN_CHECKOUT.is_dir() else _PACKAGE / "sample_mdps"


def paths() -> list[Path]:
    return sorted(path for path in FOLDER.iterdir() if path.is_file() and not path.name.startswith("."))


def names() -> list[str]:
    return [path.stem for path in paths()]


def find(name: str) -> Path | None:
    """The sample of this name, with or without its extension. A bare name means the YAML file."""
    by_name = {path.name: path for path in paths()}
    by_stem = {path.stem: path for path in by_name.values()}
    return by_name.get(name) or by_name.get(f"{name}.yaml") or by_stem.get(name)
