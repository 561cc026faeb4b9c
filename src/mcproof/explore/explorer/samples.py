"""Valid sample files for path parameters, and the folder of our own that they are put in."""

import base64
import hashlib
import io
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mcproof.sandbox.launch import Sandbox

_MOST_READ = 65_536
#: Characters of two, three and four bytes, which no Unicode normal form takes apart.
WIDE = "ßж世界🙂"
_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
_OOXML = "http://schemas.openxmlformats.org"
_ROWS: tuple[tuple[str, str | int], ...] = (("name", "value"), ("{text}", 1), ("other", 2))

#: The files of one sample, by their paths below its own. A single file has the path "".
Files = Mapping[str, bytes]


class SampleKind(NamedTuple):
    #: Matches the text of a tool that takes such a file.
    mention: str
    #: Makes the sample, with the given text in it.
    make: Callable[[str], Files]
    #: The names of things inside it, by what they name.
    names: Mapping[str, str] = {}


def _text(template: str) -> Callable[[str], Files]:
    return lambda text: {"": template.replace("{text}", text).encode()}


def _relations(*targets: tuple[str, str]) -> str:
    rows = "".join(
        f'<Relationship Id="rId{number}" Type="{_OOXML}/officeDocument/2006/relationships/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_OOXML}/package/2006/relationships">{rows}</Relationships>'


def _office_file(parts: dict[str, tuple[str, str]], relations: dict[str, str]) -> Files:
    """Zip the parts, each a content type and its XML. The first is the main one."""
    types = "".join(
        f'<Override PartName="/{name}" ContentType="application/vnd.openxmlformats-officedocument.{kind}+xml"/>'
        for name, (kind, _) in parts.items()
    )
    types += '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    files = {
        "[Content_Types].xml": f'<Types xmlns="{_OOXML}/package/2006/content-types">{types}</Types>',
        "_rels/.rels": _relations(("officeDocument", next(iter(parts)))),
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, xml in (files | relations | {name: xml for name, (_, xml) in parts.items()}).items():
            archive.writestr(name, f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n{xml}')
    return {"": data.getvalue()}


def _workbook(text: str) -> Files:
    def cell(place: str, value: str | int) -> str:
        inner = f"><v>{value}</v>" if isinstance(value, int) else f' t="inlineStr"><is><t>{value}</t></is>'
        return f'<c r="{place}"{inner}</c>'.replace("{text}", text)

    namespace = f'xmlns="{_OOXML}/spreadsheetml/2006/main" xmlns:r="{_OOXML}/officeDocument/2006/relationships"'
    rows = "".join(f'<row r="{n}">{cell(f"A{n}", a)}{cell(f"B{n}", b)}</row>' for n, (a, b) in enumerate(_ROWS, 1))
    sheets = '<bookViews><workbookView/></bookViews><sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets>'
    book = f"<workbook {namespace}>{sheets}</workbook>"
    # Libraries count on the optional parts that Excel always writes.
    view = '<dimension ref="A1:B3"/><sheetViews><sheetView workbookViewId="0"/></sheetViews>'
    sheet = f"<worksheet {namespace}>{view}<sheetData>{rows}</sheetData></worksheet>"
    lists = {
        "fonts": '<font><sz val="11"/><name val="Calibri"/></font>',
        "fills": '<fill><patternFill patternType="none"/></fill>',
        "borders": "<border><left/><right/><top/><bottom/><diagonal/></border>",
        "cellStyleXfs": '<xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>',
        "cellXfs": '<xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>',
        "cellStyles": '<cellStyle name="Normal" xfId="0" builtinId="0"/>',
    }
    styles = "".join(f'<{name} count="1">{item}</{name}>' for name, item in lists.items())
    return _office_file(
        {
            "xl/workbook.xml": ("spreadsheetml.sheet.main", book),
            "xl/worksheets/sheet1.xml": ("spreadsheetml.worksheet", sheet),
            "xl/styles.xml": ("spreadsheetml.styles", f"<styleSheet {namespace}>{styles}</styleSheet>"),
        },
        {"xl/_rels/workbook.xml.rels": _relations(("worksheet", "worksheets/sheet1.xml"), ("styles", "styles.xml"))},
    )


def _document(text: str) -> Files:
    first, second = (f"<w:p><w:r><w:t>{each}</w:t></w:r></w:p>" for each in (text, "The second paragraph."))
    row = f"<w:tr>{f'<w:tc>{second}</w:tc>' * 2}</w:tr>"
    table = f"<w:tbl><w:tblPr/><w:tblGrid><w:gridCol/><w:gridCol/></w:tblGrid>{row * 2}</w:tbl>"
    body = f"<w:body>{first}{second}{table}<w:sectPr/></w:body>"
    namespace = f'xmlns:w="{_OOXML}/wordprocessingml/2006/main"'
    style = '<w:style w:type="paragraph" w:styleId="{}"><w:name w:val="{}"/></w:style>'
    names = {"Normal": "Normal", "Heading1": "heading 1", "Heading2": "heading 2"}
    styles = "".join(style.format(*each) for each in names.items())
    return _office_file(
        {
            "word/document.xml": ("wordprocessingml.document.main", f"<w:document {namespace}>{body}</w:document>"),
            "word/styles.xml": ("wordprocessingml.styles", f"<w:styles {namespace}>{styles}</w:styles>"),
        },
        {"word/_rels/document.xml.rels": _relations(("styles", "styles.xml"))},
    )


def _pdf(text: str) -> Files:
    drawing = f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET"
    objects = (
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R "
        "/Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    )
    data, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(data):010} 00000 n \n"
        data += f"{number} 0 obj\n{body}\nendobj\n"
    return {"": f"{data}{table}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{len(data)}\n%%EOF\n".encode()}


def _repository(text: str) -> Files:
    """A git repository with one commit of one file, which needs no git to make."""
    files = {"README.md": f"{text}\n".encode(), ".git/HEAD": b"ref: refs/heads/main\n"}

    def store(kind: str, body: bytes) -> bytes:
        digest = hashlib.sha1(data := f"{kind} {len(body)}\0".encode() + body, usedforsecurity=False).digest()
        files[f".git/objects/{digest.hex()[:2]}/{digest.hex()[2:]}"] = zlib.compress(data)
        return digest

    blob = store("blob", files["README.md"])
    tree, who = store("tree", b"100644 README.md\0" + blob), "mcproof <mcproof@mcproof.invalid> 1705321800 +0000"
    commit = store("commit", f"tree {tree.hex()}\nauthor {who}\ncommitter {who}\n\nThe first commit\n".encode())
    entry = (
        bytes(24)
        + (0o100644).to_bytes(4)
        + bytes(8)
        + len(files["README.md"]).to_bytes(4)
        + blob
        + b"\0\x09README.md\0"
    )
    index = b"DIRC\0\0\0\2\0\0\0\1" + entry
    return files | {
        ".git/refs/heads/main": f"{commit.hex()}\n".encode(),
        ".git/index": index + hashlib.sha1(index, usedforsecurity=False).digest(),
        ".git/config": b"[core]\n\tbare = false\n[user]\n\tname = mcproof\n\temail = mcproof@mcproof.invalid\n",
    }


_PYTHON = _text('"""{text}"""\n\n\ndef main():\n    return 1\n')
_COLUMNS = {"column": "value"}
#: By the ending of the sample's name. Where a tool mentions several, the earlier is tried first.
KINDS = {
    ".xlsx": SampleKind(r"excel|xlsx|workbook|spreadsheet", _workbook, {"sheet": "Sheet1", **_COLUMNS}),
    ".docx": SampleKind(r"docx|word doc", _document),
    ".pdf": SampleKind(r"pdf", _pdf),
    ".csv": SampleKind(r"csv", _text("".join(f"{name},{value}\n" for name, value in _ROWS)), _COLUMNS),
    ".png": SampleKind(r"png|image|picture|photo", lambda _: {"": base64.b64decode(_PNG)}),
    "-repository": SampleKind(
        r"\bgit|\brepo", _repository, {"branch": "main", "revision": "HEAD", "file": "README.md"}
    ),
    ".py": SampleKind(r"python|source|\bcode\b", _PYTHON, {"function": "main", "symbol": "main"}),
    ".js": SampleKind(r"javascript|typescript", _text("// {text}\nexport function main() {\n  return 1;\n}\n")),
    ".md": SampleKind(r"markdown", _text("# Title\n\n{text}\n")),
    ".yaml": SampleKind(r"ya?ml", _text("name: {text}\n")),
    ".xml": SampleKind(r"xml|html", _text("<p>{text}</p>\n")),
    ".json": SampleKind(r"json", _text('[{"name": "{text}", "value": 1}]\n')),
    "-folder": SampleKind(r"folder|director|project|workspace", lambda text: {"main.py": _PYTHON(text)[""]}),
    ".txt": SampleKind(r"", _text("{text}\n")),
}


@lru_cache(maxsize=1024)
def kinds_for(text: str) -> list[str]:
    """Return the endings of the samples that a tool with this text may take."""
    return [ending for ending, kind in KINDS.items() if re.search(kind.mention, text, re.IGNORECASE)]


def wide_lines(count: int) -> str:
    """Return text of multi-byte characters, one of which a reader that decodes block by block will split."""
    return "\n".join(f"{number} {WIDE * 12}" for number in range(count))


def odd_files() -> Files:
    """Return the files of a folder that readers often stumble on."""
    return {
        "plain.txt": b"The first line.\nThe second line.\n",
        "long.txt": wide_lines(500).encode(),
        "binary.png": base64.b64decode(_PNG),
        "empty.txt": b"",
        "folder/inner.json": b'{"inner": true}\n',
    }


class Samples:
    """A folder of our own, inside the scratch folder."""

    def __init__(self, folder: Path, sandbox: "Sandbox | None" = None) -> None:
        """With a sandbox, the files are made inside it, and the user's disk is left alone."""
        self.folder = folder
        self._sandbox = sandbox
        self._is_made = False

    async def write(self, name: str, files: Files) -> Path:
        """Make a sample, and return its path. Raises OSError or NotSent."""
        paths = {self.folder / name / below: data for below, data in files.items()}
        if self._sandbox is not None:
            await self._sandbox.plant_bytes({str(path): data for path, data in paths.items()})
            return self.folder / name
        if not self._is_made:
            self.folder.mkdir()
            self._is_made = True
        for path, data in paths.items():
            # A server may have left a link here, which must not be followed.
            if not path.resolve().is_relative_to(self.folder.parent.resolve() / self.folder.name):
                raise OSError(f"{path} leads out of its folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(data)
        return self.folder / name

    async def read(self, path: Path) -> bytes | None:
        """Return the start of a sample as the server has left it. None if it is no plain file. Raises NotSent."""
        if self._sandbox is not None:
            return await self._sandbox.read_bytes(path, _MOST_READ)
        if path.is_symlink() or not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(_MOST_READ)

    def remove(self) -> None:
        if self._is_made:
            shutil.rmtree(self.folder, ignore_errors=True)
            self._is_made = False
