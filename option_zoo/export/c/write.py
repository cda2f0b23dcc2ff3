"""From a policy to a checked pair of C files."""

import re
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from option_zoo.base import OptionZooError, warn
from option_zoo.base.process import own_settings
from option_zoo.export.c.compiled import Compiled, find_compiler
from option_zoo.export.c.header import MARK, header
from option_zoo.export.c.source import source, translate
from option_zoo.export.check import check
from option_zoo.export.metadata import Metadata
from option_zoo.export.wiring import ExportOptions
from option_zoo.export.write import checked_graph
from option_zoo.storage.atomic import check_writable, write_file, writing
from option_zoo.storage.weights import Weighted

MOST_CONSTANTS = 4_000_000  # That is 16 MB of flash.
# Headers that NAME.h would hide: C's own, POSIX's, and the usual ones of C libraries.
_SYSTEM_HEADERS = """
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign
    stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn string tgmath
    threads time uchar wchar wctype
    aio cpio dirent dlfcn endian fcntl fmtmsg fnmatch ftw glob grp iconv langinfo libgen libintl
    monetary mqueue ndbm netdb nl_types poll pthread pwd regex sched search semaphore spawn strings
    syslog tar termios ulimit unistd utime utmpx wordexp
    alloca byteswap cpuid elf err error features getopt ieeefp immintrin intrin link malloc memory
    newlib paths reent syscall syslimits unwind varargs windows
"""


def write_c(path: Path, policy: Weighted, settings: ExportOptions) -> None:
    name, beside = path.stem, path.with_name(f"{path.stem}.h")
    usable = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)
    if path.suffix != ".c" or not usable or name.lower() in _SYSTEM_HEADERS.split():
        raise OptionZooError(
            f"The file's name becomes that of its functions, so it must be like my_robot.c: a C "
            f"identifier that no system header has, and .c. {path.name!r} is not."
        )
    check_writable(path.parent)
    _, earlier = map(_ours, (path, beside))
    data, metadata = checked_graph(policy, settings, MOST_CONSTANTS)
    graph = translate(data, metadata)
    fingerprint = zlib.crc32(data) >> 1
    texts = {
        beside: header(name, metadata, fingerprint, graph.stack),
        path: source(name, graph, metadata, fingerprint),
    }
    if compiler := find_compiler():
        _build_and_check(compiler, texts, path.name, metadata, policy)
    write_file(beside, texts[beside].encode())
    try:
        write_file(path, texts[path].encode())
    except BaseException:
        with suppress(OptionZooError, OSError):  # The earlier pair stays a pair.
            beside.unlink() if earlier is None else write_file(beside, earlier)
        raise
    if not compiler:
        warn(f"There is no C compiler here, so {path.name} was not built. Its graph was checked.")


def _build_and_check(
    compiler: str, texts: dict[Path, str], main: str, metadata: Metadata, policy: Weighted
) -> None:
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder, own_settings():
            for file, text in texts.items():
                (Path(folder) / file.name).write_bytes(text.encode())
            check(Compiled(compiler, Path(folder) / main, metadata), policy.hierarchy)
    except OSError as error:
        raise OptionZooError(
            f"Cannot build {main} in a temporary folder to check it: {error.strerror or error}. "
            "Make room there, or set TMPDIR to another folder. Nothing was written."
        ) from error


def _ours(path: Path) -> bytes | None:
    """What an earlier export left there."""
    with writing(path):
        data = path.read_bytes() if path.exists() else None
    if data and not data.startswith(MARK.encode()):
        raise OptionZooError(
            f"{path} exists, and is not an exported controller. Name another file."
        )
    return data
