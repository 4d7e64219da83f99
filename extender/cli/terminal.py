"""Text from a cluster or a file stays text on the terminal."""


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
