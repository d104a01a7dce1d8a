"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """A line break would end a log line or a comment, and an escape would drive a terminal."""
    return text if text.isprintable() else "".join(one if one.isprintable() else "?" for one in text)
