"""Markdown, SSML and a terminal's codes, as their text and their pauses. markdown-it parses a line or less at once."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token

from stretto.text.languages import language_of
from stretto.text.settings import TextSettings
from stretto.text.units import locale_of


class Pause(NamedTuple):
    seconds: float
    exact: bool = False  # it takes the place of the pause that the sentences would have
    written: bool = False  # as a tag or a rule, so that a text of nothing else is not empty


SENTENCE, ITEM, PARAGRAPH = Pause(0.3), Pause(0.6), Pause(0.9)
MAX_PAUSE_SECONDS = 10.0
_RULE = PARAGRAPH._replace(written=True)
_STRENGTHS = {"none": 0.0, "x-weak": 0.1, "weak": 0.2, "medium": 0.4, "strong": 0.6, "x-strong": 0.9}
_PAUSING_TAGS = dict.fromkeys(["p", "div", "hr", "ul", "ol", "table", "blockquote"], PARAGRAPH)
_PAUSING_TAGS |= dict.fromkeys(["s", "think", "answer"], SENTENCE)
_PAUSING_TAGS |= dict.fromkeys(["br", "li", "tr", "summary", "h1", "h2", "h3", "h4", "h5", "h6"], ITEM)
# Any other word in angle brackets is text, as in "Press <Enter>".
_SILENT_TAGS = re.compile(
    "speak|voice|prosody|emphasis|audio|mark|lang|say-as|sub|phoneme|w|token|a|b|i|u|em|strong|span|code|pre|kbd|del"
    "|ins|sup|small|font|center|img|td|th|thead|tbody|details|html|body"
)
_MARKDOWN = MarkdownIt("commonmark").enable("strikethrough").disable(["html_block", "code"])
_MARKDOWN.parse("- *a*")  # it builds its tables at first use, which two threads must not do at once

TERMINAL_CODE = re.compile(
    r"(?:\x1b|\\(?:033|x1[bB]|e|u001[bB]))\[[0-9;:?]{0,40}[A-Za-z]|\x1b\][^\x07\x1b]{0,500}(?:\x07|\x1b\\)|\x1b\([A-Z]"
)
_VENDOR_TAG = re.compile(r"</?(?:amazon|mstts|google):[\w-]+[^<>]{0,200}>")
_ORNAMENT = re.compile(r"[*\-_=~#•·⁂—–+❦◆◇§]")
_TABLE_RULE = re.compile(r"[\s:|-]*(?:\|[\s:]*-|-[\s:]*\|)[\s:|-]*")
_FOOTNOTE = regex.compile(
    r"(?<=[\w)\]\"'”’.,;:!?])(?: |(?<!\b\w))\[(?:\^\w{1,20}|[1-9][0-9]{0,2}(?:[,–-] ?[0-9]{1,3}){0,9})\]"
    r"| ?\[citation needed\]|^\[\^\w{1,20}\]:? ?|^\[[0-9]{1,3}\] ?"
    r"|(?<=[\p{L}\]][.,;:!?][\"'”’)]?)[⁰¹²³⁴-⁹]+|【[0-9]+(?::[0-9]+)?†[^】]{0,80}】"
)
_HAS_MARKUP = re.compile(r"[*_`\[<&~\\]")
# Emphasis that runs over several sentences leaves its halves unpaired.
_HALF_EMPHASIS = regex.compile(r"(?<![\w*])(?:\*{1,3}|_{1,3}|~~)(?=[^\s*_])|(?<=[^\s*_])(?:\*{1,3}|_{1,3}|~~)(?![\w*])")
# Markdown would take the first for emphasis, and the second for a tag, as in "a<b and c>d".
_LITERAL = re.compile(r"(?<=[0-9])\*(?=[0-9])|(?<=\w)<(?=\w+(?: \w+){1,20}>\w)")
_FORMULA = re.compile(
    r"\$\$(?!\$)(?<!\$\$\$)|(?<![\w$])\$([A-Za-z\\][^$]{0,200})(?<! )\$(?![\w$])"
)  # TeX's dollar signs
_ARROW = r" (?:\||→|[-=]>) |(?<=[^\W\d]{2}) > (?=[^\W\d]{2})"  # the last as in "Settings > General"
_ATTRIBUTE = re.compile(r"([\w-]+)\s*=\s*[\"']?([^\"'<>]*)")
_LABEL = regex.compile(r"[*_]{0,3}\p{Lu}[\w-]*(?: [\w-]+){0,2}[*_]{0,3}:[*_]{0,3} (?=\S)")  # as in "Kitchen: 19 °C"
_BOLD_LINE = re.compile(r"(\*\*|__)(?:(?!\1).)+\1:?\s*\n")


def _break(attributes: dict[str, str]) -> Pause:
    seconds = _STRENGTHS.get(attributes.get("strength", ""), _STRENGTHS["medium"])
    if time := re.match(r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+) ?(m?)", attributes.get("time", "")):
        seconds = float(time[1]) / (1000 if time[2] else 1)
    return Pause(min(seconds, MAX_PAUSE_SECONDS), exact=True, written=True)


class Page:
    """Takes a text in stretches, none of which runs past a line's end or ends inside a link or a tag."""

    def __init__(self, settings: TextSettings) -> None:
        self._takes_phonemes = bool(settings.phonemes)
        locale = locale_of(language_of(settings), "")
        self._months = tuple(locale.months["format"]["wide"].values()) if locale and locale.language != "en" else ()
        self._block = ""  # "paragraph", "item", "table", "code", or "line" for one that ends with its line
        self._replacing = self._spelling = False

    def read(self, stretch: str, starts_line: bool) -> Iterator[str | Pause]:
        stretch = _VENDOR_TAG.sub("", TERMINAL_CODE.sub("", stretch))
        if starts_line and re.fullmatch(r"\s*```+[^`]*", stretch):
            self._block = "" if self._block == "code" else "code"
            yield ITEM
        elif self._block == "code":
            yield stretch
        elif starts_line:
            yield from self._line(stretch)
        else:
            yield from self._inline(stretch)
        if stretch.endswith("\n"):
            if self._block in ("line", "table", "code") or stretch.rstrip("\r\n").endswith(("  ", "\\")):
                yield ITEM
            self._block = "" if self._block == "line" else self._block

    def _line(self, stretch: str) -> Iterator[str | Pause]:
        line, before = stretch.lstrip(), self._block
        if not line.strip("> \t\r\n") or not _ORNAMENT.sub("", line).strip():
            self._block, self._replacing, self._spelling = "", False, False
            yield _RULE if line.strip("> \t\r\n") else PARAGRAPH
            return
        if _TABLE_RULE.fullmatch(line) or line.startswith("|") or (before == "table" and "|" in line):
            self._block = "table"
            yield ITEM
            yield from () if _TABLE_RULE.fullmatch(line) else self._inline(line)
            return
        kind, content = self._classify(line)
        goes_on = stretch[0].isspace() or content[:1].islower()
        if kind or before == "table" or _LABEL.match(line) or (before == "item" and not goes_on):
            self._block = kind or "paragraph"
            yield ITEM
        self._block = self._block or "paragraph"
        yield from self._inline(content + " " * stretch[-1].isspace())

    def _classify(self, line: str) -> tuple[str, str]:
        """The kind of block that the line starts, if any, and its text."""
        if line[0].isalpha():
            return "", line
        tokens = _MARKDOWN.parse(re.sub(r"^[•◦▪‣●]\s*", "- ", line))
        kinds = {token.type: token for token in tokens}
        content = kinds["inline"].content if "inline" in kinds else ""
        if "ordered_list_open" in kinds:
            number = next(token.info for token in tokens if token.type == "list_item_open" and token.info)
            # As in CommonMark, only 1 starts a list inside a paragraph. "3. Oktober" is a date.
            if len(number) > 3 or content.startswith(self._months) or (self._block == "paragraph" and number != "1"):
                return "", line
            return "item", f"{number}, {content}"
        if "bullet_list_open" in kinds:
            return "item", re.sub(r"^\[[ xX]\] ", "", content)
        kind = "line" if "heading_open" in kinds or _BOLD_LINE.fullmatch(line) else ""
        if (numbered := re.match(r"([*_]*[0-9]{1,3})[.)]([*_]* )", content)) and not content.startswith(
            self._months, numbered.end()
        ):
            return kind or "item", f"{numbered[1]},{numbered[2]}{content[numbered.end() :]}"
        return kind, content

    def _inline(self, text: str) -> Iterator[str | Pause]:
        if self._block == "table":
            text = text.strip().strip("|").strip() + " "
        bar = r"(?: ?\| ?)+" if self._block == "table" else f"(?:{_ARROW})"
        text = re.sub(rf"([.,;:!?])?{bar}", lambda match: f"{match[1] or ','} ", re.sub(r"\s+", " ", text))
        text = _FORMULA.sub(r"\1", text)
        if not _HAS_MARKUP.search(text):
            yield self._text(text)
            return
        for token in _MARKDOWN.parseInline(_LITERAL.sub(r"\\\g<0>", text))[0].children or []:
            yield from self._token(token)

    def _text(self, text: str) -> str:
        text = _HALF_EMPHASIS.sub("", _FOOTNOTE.sub("", text))
        return "" if self._replacing else " ".join(text) if self._spelling else text

    def _token(self, token: Token) -> Iterator[str | Pause]:
        if token.type in ("text", "image"):
            yield self._text(token.content)
        elif token.type == "code_inline":
            yield token.content
        elif token.type == "html_inline" and (tag := re.match(r"<(/?)([\w-]+)", token.content)):
            name, attributes = tag[2].lower(), {} if tag[1] else dict(_ATTRIBUTE.findall(token.content))
            if name == "break" or name in _PAUSING_TAGS:
                yield from [_PAUSING_TAGS[name]] if name != "break" else [] if tag[1] else [_break(attributes)]
            elif not _SILENT_TAGS.fullmatch(name):
                yield "" if tag[1] or attributes else f" {token.content.strip('</>')}"
            elif name == "say-as":
                self._spelling = attributes.get("interpret-as") in ("characters", "spell-out", "digits", "telephone")
            elif name in ("sub", "phoneme"):
                ipa = (
                    attributes.get("ph") if self._takes_phonemes and attributes.get("alphabet", "ipa") == "ipa" else ""
                )
                instead = f"[[ {ipa} ]]" if ipa else attributes.get("alias", "")
                self._replacing = bool(instead) and not token.content.endswith("/>")
                yield instead
            elif name in ("td", "th") and tag[1]:
                yield ", "
