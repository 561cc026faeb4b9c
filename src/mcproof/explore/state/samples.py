"""Sample files for path parameters, in a folder of our own inside the scratch folder."""

import base64
import shutil
from pathlib import Path

#: Characters of two, three and four bytes, which no Unicode normal form takes apart.
WIDE = "ßж世界🙂"
_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def wide_lines(count: int) -> str:
    """Return text of multi-byte characters, one of which a reader that decodes block by block will split."""
    return "\n".join(f"{number} {WIDE * 12}" for number in range(count))


class Samples:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._is_made = False

    def lay_out(self) -> list[Path]:
        """Write a file of each kind, and return their paths and the folder's. Raises OSError."""
        files = {
            "plain.txt": b"The first line.\nThe second line.\n",
            "long.txt": wide_lines(500).encode(),
            "binary.png": base64.b64decode(_PNG),
            "empty.txt": b"",
        }
        paths = [self.write(name, data) for name, data in files.items()]
        (self.folder / "folder").mkdir()
        self.write("folder/inner.json", b'{"inner": true}\n')
        return [*paths, self.folder]

    def write(self, name: str, data: bytes) -> Path:
        if not self._is_made:
            self.folder.mkdir()
            self._is_made = True
        # A server may have left a link here, which must not be followed.
        with (self.folder / name).open("xb") as file:
            file.write(data)
        return self.folder / name

    def remove(self) -> None:
        if self._is_made:
            shutil.rmtree(self.folder, ignore_errors=True)
