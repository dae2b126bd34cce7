"""Outputs that appear whole or not at all, and never in place of an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gpuforest.io.paths import PathLike


@contextmanager
def atomic_output(path: PathLike, stale: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path of the same name in a scratch folder. If the block succeeds, it replaces `path`.

    Files written beside it, such as a header, move with it. Those in `stale` described the old file, and go.
    """
    check_outputs([path])
    target = Path(path).expanduser().resolve()
    with TemporaryDirectory(prefix=".gpuforest-", dir=target.parent, ignore_cleanup_errors=True) as folder:
        draft = Path(folder) / target.name
        yield draft
        written = [*(file for file in Path(folder).iterdir() if file != draft), draft]
        for file in written:
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
            if target.with_name(file.name).exists():
                file.chmod(target.with_name(file.name).stat().st_mode)
        for file in stale:
            file.unlink(missing_ok=True)
        for file in written:
            file.replace(target.with_name(file.name))


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that is an input or another output."""
    sources = [path for path in (Path(given).expanduser() for given in inputs) if path.exists()]
    seen = set()
    for output in outputs:
        target = Path(output).expanduser().resolve()
        if target in seen:
            raise ValueError(f"two outputs would both be written to {output}")
        seen.add(target)
        if not target.parent.is_dir():
            raise FileNotFoundError(f"cannot write {output}: the folder {target.parent} does not exist")
        if target.exists() and not target.is_file():
            raise ValueError(f"cannot write {output}: it is a folder or a device, not a file")
        if target.exists() and any(target.samefile(source) for source in sources):
            raise ValueError(f"cannot write {output}: it is one of the inputs")
        if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise PermissionError(f"cannot write {output}: it or its folder is read-only")
