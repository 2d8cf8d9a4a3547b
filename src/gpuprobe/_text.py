"""Small tools for text that people read."""


def printable(text: str) -> str:
    """`text` with control characters and lone surrogates spelt out, so that it cannot act on a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def plural(number: int, noun: str) -> str:
    """`GPU` or `GPUs`."""
    return noun + "s" * (number != 1)


def counted(number: int, noun: str) -> str:
    """Such as `1,024 tests`."""
    return f"{number:,} {plural(number, noun)}"
