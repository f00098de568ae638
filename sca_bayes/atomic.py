"""Writing a file so that a failure or Ctrl-C leaves an existing one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MAX_NAME_TAIL_LENGTH = 40  # characters; keeps a temporary file's name under the 255-byte limit


def _is_stream(path: Path) -> bool:
    """Whether this is a pipe or a device, which is written into and never replaced."""
    return path.exists() and not path.is_file()


def require_writable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it is read-only.")
    if _is_stream(path):
        return
    folder = path.resolve().parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"Cannot write {path}: the folder {folder.absolute()} is read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which takes the place and the permissions of `path` on success."""
    require_writable(path)
    if _is_stream(path):
        yield path
        return
    target = path.resolve()
    try:
        with _create_sibling_file(target, path.name[-_MAX_NAME_TAIL_LENGTH:]) as temporary:
            yield temporary
            with temporary.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                _copy_permissions(target, temporary)
            temporary.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise type(error)(f"Cannot write {path}: {reason}. Nothing there was changed.") from error


@contextmanager
def _create_sibling_file(target: Path, name_tail: str) -> Iterator[Path]:
    """Yield a new empty file in the directory of `target`, and delete it on exit unless it was renamed.

    Its name ends in `name_tail`, since writers choose a format by suffix. It gets the umask's permissions
    and the directory's ACL, which `tempfile` would replace with owner-only ones. If `target` exists, it
    may be private, so the file is owner-only until the caller copies the permissions.
    """
    sibling = target.with_name(f".partial-{secrets.token_hex(8)}-{name_tail}")
    try:
        sibling.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield sibling
    finally:
        sibling.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):  # only a member may give a file to a group
            os.chown(new, -1, old.stat().st_gid)
    shutil.copymode(old, new)
