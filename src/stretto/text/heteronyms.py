"""English verbs that are spelt like a noun or an adjective. espeak-ng knows them after "to", but not in a command."""

import re

from stretto.text.rules import any_of

# In espeak-ng's notation, from which each accent makes its own sounds.
_VERBS = dict(
    entry.split("=")
    for entry in """
    close=kl'oUz record=rI#k'o@d live=l'Iv use=j'u:z wind=w'aInd tear=t'e@ present=prIz'Ent object=0bdZ'Ekt
    project=pr@dZ'Ekt permit=p3m'It insert=Ins'3:t export=Eksp'o@t update=Vpd'eIt house=h'aUz increase=INkr'i:s
    decrease=dI#kr'i:s conduct=k@nd'Vkt contest=k@nt'Est contract=k@ntr'akt bow=b'aU contrast=k@ntr'aast
    convict=k@nv'Ikt desert=dI#z'3:t extract=Ekstr'akt perfect=p3f'Ekt rebel=rI#b'El progress=pr@gr'Es
    protest=pr@t'Est suspect=s@sp'Ekt transfer=transf'3: transport=transp'o@t upgrade=Vpgr'eId console=k@ns'oUl
    abuse=a#bj'u:z misuse=mI2sj'u:z recall=rI#k'O:l survey=s3v'eI attribute=a#tr'Ibju:t compound=k0mp'aUnd
    excuse=Ekskj'u:z insult=Ins'Vlt subject=s@bdZ'Ekt estimate='EstI#m,eIt separate=s'Ep3r,eIt alternate='O:lt3n,eIt
    moderate=m'0d3r,eIt graduate=gr'adju:,eIt approximate=a#pr'0ksIm,eIt coordinate=koU'O@dI2n,eIt
    """.split()  # noqa: SIM905
)
_MARK = "\U000ffffe"
_VERB = any_of(_VERBS)
_OBJECT = (
    "the|an?|my|your|his|her|its|our|their|this|that|these|those|it|them|me|us|him|all|both|each|every|any|some"
    "|everything|something|anything|yourself|another|what|whatever|how"
)
_START = r"(?:^|[.,;:!?\"(] ?| - |\b(?:and|or|then|now|just|first|next|also|always|never|simply|but) |^so )"
# Nothing but a verb follows these.
_HELPER = (
    r"\b(?:please|kindly|don't|let's|let me|let us|\w+'ll|(?:can|could|will|would|shall|should|do|did) (?:i|you|we)"
    r"(?: please| just| also)?|(?:i|we|you|they) (?:can|will|could|should|must|can't|cannot|won't)) "
)
_BARE_OBJECT = (
    r"(?:(?:(?!(?:to|by|of|at|on|in|behind|beside|under|above|below)\b)[a-z']+ ){0,2}"
    r"(?:doors?|windows?|blinds|curtains|shutters|shades|gates?|garage|valves?|lid|apps?|tabs?|files?|memos?|messages?)"
    r"|video|audio|volume|brightness|speed|caution|only|one|two|three|four|five|ten"
    r"|(?-i:(?<=[a-z] )[A-Z]\w*[a-z])(?=(?: now| please| tonight)?[.!]?$)(?<!call))\b(?! (?:is|are|was|were)\b)"
)
_FOUND = re.compile(
    rf"(?ai){_HELPER}({_VERB})(?![\w'-])|{_START}"
    rf"({_VERB})(?= (?:{_OBJECT})\b(?![-'])(?! (?:is|are|was|were|morning|evening|week|year|next day|size of)\b))"
    rf"|{_START}(?=(?:close|tear) (?:down|off|out)\b"
    rf"|(?:close|record|use|increase|decrease|insert|update) {_BARE_OBJECT})"
    rf"({_VERB})|^(live)(?= (?:long|well|and|life)\b)"
)
_MARKED = re.compile(rf"{_MARK}([A-Za-z]+)")
_ANY = re.compile(rf"(?i)\b(?:{_VERB})\b")


def mark_verbs(sentence: str) -> str:
    def marked(match: re.Match[str]) -> str:
        verb = match[match.lastindex or 0]
        return f"{match[0].removesuffix(verb)}{_MARK}{verb}"

    return _FOUND.sub(marked, sentence) if _ANY.search(sentence) else sentence


def for_espeak(phrase: str) -> str:
    return _MARKED.sub(lambda match: f"[[{_VERBS[match[1].lower()]}]]", phrase)
