"""Paths as users give them, and the files that systems and editors leave about."""

import errno
import os
import re
from pathlib import Path

from option_zoo.base.errors import OptionZooError

Source = str | os.PathLike[str]

_LITTER = re.compile(
    r"[.#~$].*|.*(~|\.bak|\.swp|\.orig|:Zone\.Identifier)|Icon\r|(eh)?Thumbs\.db|desktop\.ini"
    r"|lost\+found|__pycache__|__MACOSX|@eaDir|System Volume Information",
    re.IGNORECASE,
)
_LONGEST_NAME = 255  # In bytes, on all of the usual file systems.


def user_path(source: Source) -> Path:
    """With `~` expanded. One that no file could have is refused."""
    if not isinstance(source, str | os.PathLike):
        raise OptionZooError(f"Expected a path, not {source!r:.60}.")
    try:
        path = Path(source).expanduser()
        if any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts):
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        path.absolute().stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, RuntimeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise OptionZooError(f"Cannot use the path {os.fspath(source)!r:.200}: {reason}.") from None
    return path


def is_litter(name: str) -> bool:
    return _LITTER.fullmatch(name) is not None
