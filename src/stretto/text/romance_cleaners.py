"""The French and Italian steps of Coqui's cleaners, with their order and their quirks."""

import re

from num2words import num2words

from stretto.text.rules import Match, table

# Each is followed by a full stop. One inside a key stands for any character.
_FRENCH = table(
    "m=monsieur, mlle=mademoiselle, mlles=mesdemoiselles, mme=Madame, mmes=Mesdames, n.b=nota bene, p.c.q=parce que,"
    "pr=professeur, qqch=quelque chose, rdv=rendez-vous, max=maximum, min=minimum, no=numéro, adr=adresse, dr=docteur,"
    "st=saint, co=companie, jr=junior, sgt=sergent, capt=capitain, col=colonel, av=avenue,"
    "av. j.-c=avant Jésus-Christ, apr. j.-c=après Jésus-Christ, art=article, boul=boulevard, c.-à-d=c’est-à-dire,"
    "etc=et cetera, ex=exemple, excl=exclusivement"
)
# A space in a key stands for a full stop, spaces, both or neither.
_ITALIAN = table(
    "spett le=spettabile, spett=spettabile, egr=egregio, gent mo=gentilissimo, gent ma=gentilissima,"
    "ill mo=illustrissimo, ill ma=illustrissima, att=attenzione, c a=cortese attenzione, sig=signor, sig ra=signora,"
    "sig na=signorina, sigg=signori, dott=dottore, dott ssa=dottoressa, prof=professore, prof ssa=professoressa,"
    "ing=ingegnere, arch=architetto, avv=avvocato, geom=geometra, rag=ragioniere, comm=commercialista,"
    "dott comm=dottore commercialista, ecc=eccetera, etc=eccetera, es=per esempio, p es=per esempio, ad es=ad esempio,"
    "cioe=cioè, oss=ossia, cfr=confronta, vd=vedi, vv=vedi, fig=figura, tab=tabella, eq=equazione, sez=sezione,"
    "sec=sezione, cap=capitolo, par=paragrafo, app=appendice, pagg=pagine, pag=pagina, tel=telefono, cell=cellulare,"
    "int=interno, n=numero, nn=numeri, nr=numero, cod fisc=codice fiscale, c f=codice fiscale, p iva=partita iva,"
    "u s=ultimo scorso, p v=prossimo venturo, s p a=società per azioni, s r l=società a responsabilità limitata,"
    "s n c=società in nome collettivo, s a s=società in accomandita semplice, coop=cooperativa,"
    "onlus=organizzazione non lucrativa di utilità sociale, gen=gennaio, feb=febbraio, mar=marzo, apr=aprile,"
    "mag=maggio, giu=giugno, lug=luglio, ago=agosto, set=settembre, ott=ottobre, nov=novembre, dic=dicembre,"
    "e-?mail=email, www=doppia vu doppia vu doppia vu"
)


def french_titles(text: str) -> str:
    for short, long in _FRENCH.items():
        text = re.sub(rf"(?i)\b{short}\.", long, text)
    return re.sub(r"\bMme", "Madame", re.sub(r"\bMlle", "mademoiselle", text))


def italian_titles(text: str) -> str:
    for short, long in _ITALIAN.items():
        pattern = short.replace(" ", r"\.?\s*") + (r"\.?" if short.startswith("sig") else "")
        text = re.sub(rf"(?i)\b{pattern}(?![^\s,.;:)\]}}!?])", long, text)
    return text


def _italian_time(match: Match) -> str:
    minutes = int(match[2])
    parts = [minutes] if minutes < 20 else [minutes - minutes % 10, minutes % 10]
    words = [num2words(part, lang="it") for part in parts if part]
    return f"{int(match[1])} e {' '.join(words)}" if words else str(int(match[1]))


def italian_numbers(text: str) -> str:
    """Times, separators and signs. Most digits stay, for the phonemiser."""
    text = re.sub(r"\b([01]?\d|2[0-3])[:.]([0-5]\d)\b", _italian_time, text)
    text = re.sub(r"\b\d{1,3}(?:\.\d{3})+\b", lambda match: match[0].replace(".", ""), text)
    text = re.sub(r"(?<=\d)\s*%", " percento", text)
    text = re.sub(r"€\s*(\d+(?:[.,]\d+)?)", r"\1 euro", text)
    for sign, words in {"€": " euro", r"°[Cc]\b": " gradi celsius", r"°\b": " gradi"}.items():
        text = re.sub(rf"(?<=\d)\s*{sign}", words, text)
    return re.sub(r"(?<=\d)[.,](?=\d)", " virgola ", text)
