"""Cuts each extent of a small trace to one page, and hides its modules from the reader."""

import struct
import sys
from pathlib import Path

PAGE = 4096

path = Path(sys.argv[1])
data = path.read_bytes()
pages, at = [data[:PAGE]], PAGE
while at < len(data):
    pages.append(data[at : at + 8] + struct.pack("<Q", PAGE) + data[at + 16 : at + PAGE])
    at += struct.unpack_from("<Q", data, at + 8)[0]
path.write_bytes(b"".join(pages).replace(b"/", b"_"))
