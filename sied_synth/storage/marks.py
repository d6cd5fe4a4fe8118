"""The mark by which a command knows a picture or a page as one that it wrote.

Such a file is a result by itself, and users expect its folder to hold nothing else. So it is not
listed in another file, but ends in the command's name and a hash of its other bytes. Once it has
been edited, the mark no longer fits, and the file is the user's.
"""

import struct
import zlib

from sied_synth.storage.identity import bytes_hash

_PNG_START, _PNG_END = b"\x89PNG", b"\0\0\0\0IEND\xaeB`\x82"
_ONNX_START, _ONNX_DOC_STRING = b"\x08", b"\x32"  # the keys of its first field, and of its text


def marked(data: bytes, command: str) -> bytes:
    """PNG and ONNX get a text field. HTML gets a comment, which readers of DNG never reach."""
    mark = f"sied-synth {command} {bytes_hash(data)}".encode()
    if data.startswith(_ONNX_START):
        return data + _ONNX_DOC_STRING + bytes([len(mark)]) + mark
    if not data.startswith(_PNG_START):
        return data + b"<!-- %s -->\n" % mark
    chunk = b"tEXtSoftware\0" + mark
    length, checksum = struct.pack(">I", len(chunk) - 4), struct.pack(">I", zlib.crc32(chunk))
    return data.removesuffix(_PNG_END) + length + chunk + checksum + _PNG_END


def has_mark(data: bytes, command: str) -> bool:
    end = _PNG_END if data.startswith(_PNG_START) else b""
    bare = _PNG_START + end if end else data[:1]
    added = len(marked(bare, command)) - len(bare)
    return marked(data[: -added - len(end)] + end, command) == data
