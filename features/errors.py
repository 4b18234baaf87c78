"""The one error that commands show without a traceback, and the wording of its lists."""

from collections.abc import Iterable


class InputError(Exception):
    """Something the user can put right. The message names the file, row or key, and the way out."""


def bulleted(lines: Iterable[str]) -> str:
    return "\n".join(f"  - {line}" for line in lines)


def some(names: Iterable[str], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
