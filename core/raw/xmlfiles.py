"""XML files, parsed by expat. It opens nothing that a file names, and a file may define nothing that would expand."""

import codecs
import re
from xml.etree import ElementTree
from xml.parsers import expat

from dataprep.core.errors import DataError
from dataprep.core.raw.textfiles import PADDING, decode_text

_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,100}?encoding\s*=\s*["'](?!(?i:utf|ucs|us-ascii))([\w.-]{1,40})["']""")
_DEFINITION = re.compile(r"<!(ENTITY|ATTLIST)")
_AROUND = PADDING + "\t\r\n"


def xml_text(data: bytes, name: str, encoding: str | None) -> str:
    """Editors change a file's encoding and leave its declaration, so a Unicode one is not taken at its word."""
    declared = None if encoding or data.startswith(codecs.BOM_UTF8) else _DECLARED.match(data)
    try:
        return data.decode(declared[1].decode()) if declared else decode_text(data, name, encoding)
    except (LookupError, UnicodeError):
        raise DataError(f"{name} is not in the encoding that it declares.", remedy="Give --encoding.") from None


def parse_xml(text: str, name: str) -> ElementTree.Element:
    """Given text, expat ignores the declared encoding, so no definition can hide from the search."""
    if found := _DEFINITION.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise DataError(f"{name}, line {line:,}: {found[0]} is not allowed.", remedy="Remove its DOCTYPE.")
    try:
        return ElementTree.fromstring(text.strip(_AROUND))
    except ElementTree.ParseError as error:
        line, problem = error.position[0] + _lines_before(text), expat.ErrorString(error.code)
        raise DataError(f"{name} is not valid XML, at line {line:,}: {problem}.", remedy="Correct it there.") from None


def lines_of_children(text: str, tag: str) -> list[int]:
    """For messages, since ElementTree keeps no positions: where the root's children of that tag start."""
    parser, lines, open_tags, before = expat.ParserCreate(), [], list[str](), _lines_before(text)

    def start(name: str, _: object) -> None:
        if len(open_tags) == 1 and name == tag:
            lines.append(parser.CurrentLineNumber + before)
        open_tags.append(name)

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: open_tags.pop()
    parser.Parse(text.strip(_AROUND), True)
    return lines


def _lines_before(text: str) -> int:
    return text.count("\n", 0, len(text) - len(text.lstrip(_AROUND)))
