"""The bytes that editors and shells make of a text."""

SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "Windows code page": lambda text: text.encode("cp1252"),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "Ctrl-Z": lambda text: text.encode() + b"\x1a",
}
