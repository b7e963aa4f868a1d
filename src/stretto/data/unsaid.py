"""What transcripts hold that nobody said: labels, marks for sounds, and the traces of a wrong encoding."""

import re
from collections import Counter
from dataclasses import replace

import regex

from stretto.data.clips import Corpus, Finding
from stretto.display import counted, excerpt

# Windows-1252's reading of the bytes that continue a character in UTF-8.
_TAIL = "[\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore") + "]"
_GARBLED = re.compile(
    "[\ufffd\x80-\x84\x86-\x9f]|ï¿½|â[€„‚]|вЂ|‚Ä[ìîòôúù]|√[©®º∂§üß±≥°]|á[º»]" + _TAIL  # also by way of Mac and Cyrillic
    + f"|[ÂÃÄÅ](?![”“’»«…–—\xa0]){_TAIL}|(?<![A-Z])Ã{_TAIL}|(?<=[a-z])[ÂÄÅ]{_TAIL}"  # but a capital may end a quotation
    + f"|(?:[ÎÏÐÑ×ØÙ]{_TAIL}|[àã-í]{_TAIL}{{2}}){{2}}"
    + r"|[³¹¯][a-zà-ÿ]|[a-z][¿¾][a-z]|[à-ÿ]{5}"  # other code pages, read as Windows-1252
    + r"|(?<=[a-z])\?(?=(?:t|s|ll|re|ve|d)\b)"
)  # fmt: skip
_SOUNDS = (
    r"laugh(?:s|ing|ter)?|(?:chuckl|giggl|paus|inhal|exhal|sneez)(?:e|es|ing)|breath(?:s|e|es|ing)?|(?:sigh|cough|gasp"
    r"|groan|grunt|whisper|sniff|yawn|shout|scream|click|smack)(?:s|ing)?|sniffles|sob(?:s|bing)?|cries|crying|throat"
    r"|applause|music|noise|silence|sil|blank_audio|lacht|lachen|seufzt|hustet|musik|rires?|soupire?|musique|risas?"
    r"|suspir[ao]|música|risos|risate|zucht|gelach|muziek|смех|смеётся|музыка|śmiech|笑"
)
_SOUND = re.compile(rf"(?:[\w']+ ){{0,2}}(?:{_SOUNDS})(?: [\w']+){{0,2}}\.?", re.IGNORECASE)
_LOST_WORDS = re.compile(r"unk|inaudible|unintelligible|indistinct|crosstalk|unclear|foreign|\?+", re.IGNORECASE)
_NUMBERS = re.compile(r"[\d:.,\s>–-]+")  # a footnote or a time
# Double square brackets hold phonemes.
_MARKED = re.compile(r"(?<!\[)\[([^][]*)\](?!\])|\{([^{}]*)\}|\(([^()]*)\)|（([^（）]*)）|<([^<>]*)>|\*([^*]+)\*")
_DIRECTION = re.compile(r"[a-z]{3,}(?:s|ing|ly)")
_LABEL = regex.compile(r"^(?:>>|-)?\s*(\p{Lu}[\p{L}.'_-]*(?: \p{Lu}[\p{L}.'-]*)?(?:[ _]?\d+)?)\s*[:：]\s+(?=\S)")
_ROLE = re.compile(r"(?:narrator|speaker|spk|interviewer|host|announcer|voice)[ _]?(?:\d+|[A-Z])?", re.IGNORECASE)
_USES_OF_A_LABEL = 3
_ASIDE_WORDS = 3


class _UnclearError(Exception):
    """Holds words that may have been said, or not."""


def _without_mark(found: re.Match[str]) -> str:
    opening, inside = found[0][0], found[found.lastindex or 0].strip()
    if _SOUND.fullmatch(inside) and not (opening in "(*" and re.match(r"(?:the|a|and|or|of|in|with|not) ", inside)):
        return " "
    if opening == "[" and _NUMBERS.fullmatch(inside):
        return " "
    # Parentheses within a sentence are read aloud. A stage direction stands beside one.
    beside = not re.search(r"[\w,]\W?\s*$(?<![.!?…] )(?<![.!?…])", found.string[: found.start()])
    is_aside = (beside and len(inside.split()) <= _ASIDE_WORDS and inside[-1:].isalpha()) or _DIRECTION.fullmatch(
        inside
    )
    if opening in "[{" or _LOST_WORDS.fullmatch(inside) or (opening in "(（" and is_aside):
        raise _UnclearError(found[0])
    return found[0]


def _said(text: str, labels: Counter[str]) -> str:
    if label := _LABEL.match(text):
        if labels[label[1]] >= _USES_OF_A_LABEL or _ROLE.fullmatch(label[1]):
            text = text[label.end() :]
        elif label[1].isupper() and not text.isupper():
            raise _UnclearError(label[0].strip())
    if (plain := _MARKED.sub(_without_mark, text)) == text:
        return text
    return re.sub(r"(?:(?<=[,.!?;:]) [,.]| (?=[,.!?;:]))", "", " ".join(plain.split())).lstrip(",.;: ")


def _check(text: str, labels: Counter[str]) -> tuple[str, str]:
    """What was said, and why it cannot be told."""
    if (not text.isascii() or "?" in text) and (garbled := _GARBLED.search(text)):
        return text, f"its transcript has {excerpt(garbled[0])}, the trace of a wrong encoding; type it again"
    try:
        said = _said(text, labels)
    except _UnclearError as error:
        return text, f"its transcript has {excerpt(str(error))}, which may not have been said; write only what was"
    return (said, "") if any(map(str.isalnum, said)) else (text, "its transcript only names a sound")


def keep_what_was_said(corpus: Corpus, screen: bool) -> None:
    """Takes labels and marks out of the transcripts, and skips the unclear ones. Without `screen`, it only doubts."""
    labels = Counter(label[1] for clip in corpus.clips if (label := _LABEL.match(clip.text)))
    unfinished = {finding.id: finding.reason for finding in corpus.doubtful if finding.kind == "transcript" and screen}
    kept, changed = [], []
    for clip in corpus.clips:
        said, fault = _check(clip.text, labels)
        if not screen and said != clip.text:
            fault = "its transcript has a label or a mark that was not said"
        if fault := fault or unfinished.get(clip.id, ""):
            (corpus.skipped if screen else corpus.doubtful).append(Finding(clip.id, fault, "transcript", clip.speaker))
        if not screen or (not fault and said == clip.text):
            kept.append(clip)
        elif not fault:
            kept.append(replace(clip, text=said))
            changed.append(clip.text)
    corpus.clips = kept
    if changed:
        count = counted(len(changed), "transcript")
        corpus.notes.append(f"Took labels or marks that were not said out of {count}, such as {excerpt(changed[0])}.")
