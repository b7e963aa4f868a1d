"""Breaking lines between words."""

import re
import textwrap
from collections.abc import Iterable

# Something quoted, as commands are; an option with its value; or a command on a line of its own.
_UNBROKEN = r"(?<!\w)'[^']*'(?!\w)|--[a-z-]+ [^\s-]|(?<![^\n]) *stretto .*"


def wrap(text: str, first: str = "", rest: str = "  ", width: int = 80, whole: Iterable[str] = ()) -> str:
    """Never within a name, a command or any of `whole`, which a user may want to search for or copy."""
    unbroken = "|".join([*map(re.escape, filter(None, whole)), _UNBROKEN])
    text = re.sub(unbroken, lambda match: match[0].replace(" ", "\0"), text)
    wrapper = textwrap.TextWrapper(width, first, rest, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(text).replace("\0", " ")
