"""Builds a throwaway copy of the file system, and reports what a server changes in it.

This runs in the supervisor, which sees the user's files read-only. Every write lands in one tmpfs of limited size,
which exists only in the sandbox's mount namespace, and so is gone however the sandbox ends.
"""

import contextlib
import ctypes
import json
import os
import re
import shutil
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

assert sys.platform == "linux"

STAGE = Path("/dev/mcproof")
ROOT = STAGE / "root"
#: Bubblewrap makes these afresh.
_KERNEL_FOLDERS = ("/dev", "/proc", "/sys")
_NOSUID_NODEV, _RECURSIVE_BIND = 0x6, 0x5000
_REMOUNT_READ_ONLY = 0x1021
_MOST_INODES = 200_000
#: A larger file stays read-only where it cannot be overlaid, and its changes are told by its size and time alone.
_LARGEST_FILE = 8 * 2**20
#: Without overlays, a folder with more than this is not copied whole.
_MOST_COPIED_BYTES, _MOST_COPIED_FILES = 64 * 2**20, 2000
#: A folder with mounts below it and more entries than this, such as a container engine's store, is left empty.
_MOST_ENTRIES = 500
#: A report has to fit in one message to mcproof.
_MOST_REPORTED, _LONGEST_REPORTED = 200, 600
#: For one report. Sparse files and hard links take no room, so the limit on writes does not bound this.
_MOST_COMPARED_BYTES, _MOST_COMPARED_FILES = 256 * 2**20, 5000

#: A file's time, size and mode.
_Version = tuple[int, int, int]

_libc = ctypes.CDLL(None, use_errno=True)


def mount(source: str | Path, target: Path, kind: str = "", flags: int = _NOSUID_NODEV, options: str = "") -> None:
    if _libc.mount(*map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), os.fsencode(options)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(target))


def protect_devices() -> None:
    """Make the modes of the machine's devices, such as /dev/null, read-only. They can still be written to."""
    for device in Path("/dev").iterdir():
        if stat.S_ISCHR(device.lstat().st_mode):
            # The kernel refuses to clear these flags.
            kept = os.statvfs(device).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
            mount("", device, flags=_REMOUNT_READ_ONLY | kept)


def _inside(path: Path) -> Path:
    return ROOT / path.relative_to("/")


class ThrowawayFiles:
    def __init__(self, folders: list[str], size: int, *, overlays: bool) -> None:
        """`folders` are those that the server is likeliest to write to. `size` bounds all its writes, in bytes."""
        self._folders = sorted(map(Path, folders))
        self._overlays = overlays
        #: Part of the host is bound and not overlaid, so that its Unix sockets can be connected to.
        self.exposes_sockets = False
        #: Where the writes are kept, by the folder that they are made in.
        self._layers = {Path("/"): ROOT}
        self._bound: list[Path] = []
        lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
        points = (re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), line.split()[4]) for line in lines)
        self._above_a_mount = {parent for point in points for parent in Path(point).parents}
        STAGE.mkdir()
        mount("tmpfs", STAGE, "tmpfs", options=f"size={size},nr_inodes={_MOST_INODES}")
        ROOT.mkdir()
        self._mirror_entries(Path("/"))
        # Parents come first, since a mount on one would hide the mounts below it.
        for folder in sorted({*map(self._mount_point_for, self._folders)}):
            with contextlib.suppress(OSError):
                self._make_writable(folder)
        self._known = dict(self._written())
        self._checksums: dict[str, int | None] = {}
        self._ready_at = time.time_ns()

    def _mirror_entries(self, folder: Path) -> None:
        """Recreate a folder entry by entry. An unprivileged overlay cannot cover one that has a mount below it."""
        entries = list(folder.iterdir())
        if len(entries) > _MOST_ENTRIES and not any(other.is_relative_to(folder) for other in self._folders):
            return
        for entry in entries:
            with contextlib.suppress(OSError):
                self._mirror(entry)

    def _mirror(self, path: Path) -> None:
        """Sockets, pipes and devices are left out."""
        status, target = path.lstat(), _inside(path)
        if stat.S_ISLNK(status.st_mode):
            target.symlink_to(path.readlink())
        elif stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_FILE // 32:
            shutil.copy2(path, target)
        elif stat.S_ISREG(status.st_mode):
            target.touch()
            mount(path, target, flags=_RECURSIVE_BIND)
        elif stat.S_ISDIR(status.st_mode):
            target.mkdir()
            if str(path) in _KERNEL_FOLDERS or not os.access(path, os.X_OK):
                return
            if path in self._above_a_mount:
                self._mirror_entries(path)
            elif not self._overlay(path):
                self.exposes_sockets = True
                self._bound.append(path)
                mount(path, target, flags=_RECURSIVE_BIND)

    def _overlay(self, folder: Path) -> bool:
        if not self._overlays:
            return False
        upper, work = self._new_folder(), self._new_folder()
        # A descriptor's path has none of the characters that the options would need escaped.
        lower = os.open(folder, os.O_PATH)
        options = f"lowerdir=/proc/self/fd/{lower},upperdir={upper},workdir={work},userxattr"
        try:
            upper.chmod(folder.stat().st_mode | stat.S_IRWXU)
            mount("overlay", _inside(folder), "overlay", options=options)
        except OSError:
            return False
        finally:
            os.close(lower)
        self._layers[folder] = upper
        return True

    def _new_folder(self) -> Path:
        folder = STAGE / os.urandom(8).hex()
        folder.mkdir()
        return folder

    def _is_bound(self, folder: Path) -> bool:
        return any(folder.is_relative_to(bound) for bound in self._bound)

    def _mount_point_for(self, folder: Path) -> Path:
        """An overlay cannot copy up a folder of another user's, so it has to start at the last such one on the way."""
        with contextlib.suppress(OSError):
            for parent in () if self._is_bound(folder) else (folder, *folder.parents):
                if (status := parent.stat()).st_uid or status.st_gid:
                    return parent
        return folder if self._is_bound(folder) else Path("/")

    def _make_writable(self, folder: Path) -> None:
        if self._is_bound(folder):
            self._copy(folder)
        elif folder not in self._layers and folder not in self._above_a_mount:
            self._overlay(folder)

    def _copy(self, folder: Path) -> None:
        """Put a writable copy over a folder that is bound read-only. Of a large one, only the top is writable."""
        if any(folder.is_relative_to(other) and _is_small(other) for other in list(self._layers)[1:]):
            return
        copy = self._layers[folder] = self._new_folder()
        mount(copy, _inside(folder), flags=_RECURSIVE_BIND)
        if _is_small(folder):
            # It copies all that it can, and then raises an error for the rest, such as sockets.
            shutil.copytree(folder, copy, symlinks=True, dirs_exist_ok=True)
        else:
            self._mirror_entries(folder)

    def _entries(self) -> Iterator[tuple[str, os.stat_result]]:
        """Yield what the layers hold. Paths are text, since a `Path` for each of many files is several times slower."""
        device = STAGE.stat().st_dev
        waiting = [(str(folder).rstrip("/"), str(layer)) for folder, layer in self._layers.items()]
        tops = {folder for folder, _ in waiting}
        while waiting:
            folder, layer = waiting.pop()
            with contextlib.suppress(OSError), os.scandir(layer) as entries:
                yield folder, os.stat(layer)  # noqa: PTH116
                for entry in entries:
                    path, status = f"{folder}/{entry.name}", entry.stat(follow_symlinks=False)
                    if status.st_dev != device or path in tops or len(path) > _LONGEST_REPORTED:
                        continue
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append((path, entry.path))
                    else:
                        yield path, status

    def _written(self) -> Iterator[tuple[str, _Version]]:
        for path, status in self._entries():
            if not stat.S_ISDIR(status.st_mode):
                yield path, (status.st_mtime_ns, status.st_size, status.st_mode)

    def used_folders(self) -> list[str]:
        """Return the folders that were written in but hold no written file, as after a lock was taken and released."""
        holders: set[Path] = set()
        touched = []
        for path, status in self._entries():
            if not stat.S_ISDIR(status.st_mode):
                holders.update(Path(path).parents)
            elif status.st_mtime_ns > self._ready_at:
                touched.append(path)
        used = (path for path in touched if Path(path or "/") not in holders)
        return [path for path in used if len(json.dumps(path)) <= _LONGEST_REPORTED][:_MOST_REPORTED]

    def changes(self) -> dict[str, str]:
        """Return the files that were `created`, `changed` or `deleted` since the last call."""
        before, self._known = self._known, dict(self._written())
        touched = sorted(path for path in before | self._known if before.get(path) != self._known.get(path))
        found: dict[str, str] = {}
        room = _MOST_COMPARED_BYTES
        for path in touched[:_MOST_COMPARED_FILES]:
            old, new = before.get(path), self._known.get(path)
            # A character device is how an overlay records a deletion.
            if new is None or stat.S_ISCHR(new[2]):
                self._checksums[path], found[path] = None, "deleted"
                continue
            earlier = now = None
            if room > 0:
                room -= new[1] * (new[1] <= _LARGEST_FILE)
                # Opening a file for writing copies it up, whether or not anything is then written.
                earlier = self._checksums[path] if path in self._checksums else _checksum(Path(path))
                now = _checksum(_inside(Path(path)))
            self._checksums[path] = now
            if now is None or now != earlier:
                found[path] = "changed" if old or os.path.lexists(path) else "created"
        reported = [path for path in found if len(json.dumps(path)) <= _LONGEST_REPORTED]
        return {path: found[path] for path in reported[:_MOST_REPORTED]}

    def plant(self, files: dict[str, str], links: dict[str, str], emptied: list[str]) -> None:
        """Make what can be made. A server's link can lead this process only to what is read-only to it."""
        for folder in emptied:
            shutil.rmtree(_inside(Path(folder)), ignore_errors=True)
        for name in (*files, *links):
            path = _inside(Path(name))
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                path.write_bytes(files[name].encode("latin-1")) if name in files else path.symlink_to(links[name])
        self.changes()

    def read(self, name: str, most: int) -> str | None:
        """Return the start of a plain file. A link could lead to one that is hidden from the server."""
        path = _inside(Path(name))
        with contextlib.suppress(OSError):
            if path.resolve().is_relative_to(ROOT) and stat.S_ISREG(path.lstat().st_mode):
                with path.open("rb") as file:
                    return file.read(most).decode("latin-1")
        return None


def _checksum(path: Path) -> int | None:
    with contextlib.suppress(OSError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_FILE:
            return zlib.crc32(path.read_bytes())
    return None


def _is_small(folder: Path) -> bool:
    files = size = 0
    for parent, folders, names in os.walk(folder):
        files += len(folders) + len(names)
        with contextlib.suppress(OSError):
            size += sum(Path(parent, name).lstat().st_size for name in names)
        if files > _MOST_COPIED_FILES or size > _MOST_COPIED_BYTES:
            return False
    return True
