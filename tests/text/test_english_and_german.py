"""Numbers, money, dates and abbreviations as a reader says them, shown on characters."""

# ruff: noqa: E501

import pytest

from speaking import split_sentences
from stretto.text.normalise import normalise
from stretto.text.settings import TextSettings

ENGLISH = """
“It’s  Mr. Cafe\u0301” | "it's mister café"
Born in 1963, aged 21. | born in nineteen sixty-three, aged twenty-one.
1,200 or 3.14 or 007 | one thousand two hundred or three point one four or zero zero seven
The 22nd, in the 1980s and '90s | the twenty-second, in the nineteen eighties and nineties
$1.50, £2 million, $0.01 | one dollar fifty cents, two million pounds, one cent
R&D rose 5% at 9:05, to -3 | r and d rose five percent at nine oh five, to minus three
mp3 and 4x4 | mp three and four by four
Add .5 or -.25. | add point five or minus point two five.
It was $.50, then $1.5, then 99¢. | it was fifty cents, then one dollar fifty cents, then ninety-nine cents.
$5M, €2.5bn, £40k and $3 billion | five million dollars, two point five billion euros, forty thousand pounds and three billion dollars
(US$20) or 30 EUR, $5-10, -$4 | (twenty dollars) or thirty euros, five to ten dollars, minus four dollars
1/2, 3/4, 2/3, 1 1/2 and 2½ | one half, three quarters, two thirds, one and a half and two and a half
Open 24/7 and/or never | open twenty-four seven and or never
1234 bikes and 1500 old men | one thousand two hundred and thirty-four bikes and one thousand five hundred old men
In 1963 people sang; 1984 was cold. | in nineteen sixty-three people sang; nineteen eighty-four was cold.
From 1914-1918, pages 10–20. | from nineteen fourteen to nineteen eighteen, pages ten to twenty.
Python 3.11.7 and v2.0 | python three point eleven point seven and version two point zero
See example.com. | see example dot com.
Mail jo@my-site.co.uk or www.example.org/help | mail jo at my dash site dot co dot u k or w w w dot example dot org slash help
Come at 5 p.m. today. | come at five p m today.
At 7:30am, 12:00, 14:00 or 9 P.M. | at seven thirty a m, twelve o'clock, fourteen hundred or nine p m.
Open 9-5pm; we won 3:1. | open nine to five p m; we won three to one.
Take No. 5, or #6. | take number five, or number six.
Now the U.S. is big, as is the UK. | now the u s is big, as is the u k.
Fruit, e.g. figs, i.e. food, etc. | fruit, for example figs, that is food, et cetera.
Ms. Lee met Prof. Day and Gen. Ray Jr. there. | miz lee met professor day and general ray junior there.
St. Paul lives on Main St. near Dr. Oz. | saint paul lives on main street near doctor oz.
J. R. R. Tolkien has a Ph.D. in it. | j r r tolkien has a p h d in it.
On Jan. 3, 2021 or 4 July 1776. | on january third, twenty twenty-one or the fourth of july seventeen seventy-six.
Due 2024-03-05 or 12/25/2023. | due march fifth, twenty twenty-four or december twenty-fifth, twenty twenty-three.
1 km, 5kg, 60 mph, 1 ft and -4°C | one kilometer, five kilograms, sixty miles per hour, one foot and minus four degrees celsius
Call 555-123-4567. | call five five five, one two three, four five six seven.
Henry VIII and World War II | henry the eighth and world war two
Tell Mary I said no. | tell mary i said no.
About 1850 Messrs. Lee came. | about eighteen fifty messers lee came.
2+2=4 and 5-3=2 | two plus two equals four and five minus three equals two
$3/kg for 5 lbs. of it, a 10-km run | three dollars per kilogram for five pounds of it, a ten kilometer run
5M users and two CEOs at 221B Baker St. | five million users and two c e o's at two hundred and twenty-one b baker street.
THE BBC TOLD US. | the bbc told us.
MR. LEE PAID $5 ON THE 3RD. | mister lee paid five dollars on the third.
CHAPTER IV | chapter four
CHAPTER XLII THE END | chapter forty-two the end
In this part I said no. | in this part i said no.
Open Mon.–Fri., Sat–Sun and Jan - Mar. | open monday to friday, saturday to sunday and january to march.
Call 911 about the 911 seats. | call nine one one about the nine hundred and eleven seats.
Your code is 4821, or +44 20 7946. | your code is four eight two one, or plus four four, two zero, seven nine four six.
10 000 seats | ten thousand seats
N-No, w-what, th-that t-test? | nuh-no, wuh-what, thuh-that t-test?
Nooo, so goood, yesss | no, so good, yes
The ﬁrst ５ | the first five
"""
GERMAN = """
Am 3. Oktober um 14:30 Uhr kaufte Dr. Müller z. B. ca. 2 Karten für 12,50 €. | am dritten oktober um vierzehn uhr dreißig kaufte doktor müller zum beispiel zirka zwei karten für zwölf euro fünfzig.
Der 1. Mai ist der 2. Feiertag. | der erste mai ist der zweite feiertag.
Sie ist in der 7. Klasse, seit ihrem 12. Geburtstag. | sie ist in der siebten klasse, seit ihrem zwölften geburtstag.
Vom 3. bis 5. Mai, im 19. Jh. | vom dritten bis fünften mai, im neunzehnten jahrhundert.
Berlin, 9. November 1989 | berlin, neunter november neunzehnhundertneunundachtzig
Am 24.12.2023 um 1 Uhr oder 8.15 Uhr. | am vierundzwanzigsten dezember zweitausenddreiundzwanzig um ein uhr oder acht uhr fünfzehn.
Nur 1 €, 0,99 €, 5,- € oder EUR 1.200. | nur ein euro, neunundneunzig cent, fünf euro oder eintausendzweihundert euro.
Es sind 2,5 Mio. Euro bzw. 1 Mrd. Menschen. | es sind zwei komma fünf millionen euro beziehungsweise eine milliarde menschen.
1234 Räder, 1 Katze und 1 Hund | eintausendzweihundertvierunddreißig räder, eine katze und ein hund
Bei -5 °C fuhr er 100 km/h, d.h. 20 % mehr. | bei minus fünf grad celsius fuhr er einhundert kilometer pro stunde, das heißt zwanzig prozent mehr.
Prof. Weiß wohnt in der Hauptstr. 5, Nr. 3 usw. | professor weiß wohnt in der hauptstraße fünf, nummer drei und so weiter.
Die USA, die ARD und die NATO | die u s a, die a r d und die nato
Ludwig XIV. gewann 3:1. | ludwig der vierzehnte gewann drei zu eins.
3/4 davon, 10-20 Leute, die 80er, 3-mal | drei viertel davon, zehn bis zwanzig leute, die achtziger, dreimal
Version 3.11.7 auf beispiel.de | version drei punkt elf punkt sieben auf beispiel punkt d e
Mo.-Fr. fehlt 1/2 Liter. | montag bis freitag fehlt ein halber liter.
Ich komme am 3. | ich komme am dritten.
"""
CASES = [
    (language, *line.split(" | "))
    for language, lines in [("", ENGLISH), ("de", GERMAN)]
    for line in lines.strip().split("\n")
]


@pytest.mark.parametrize(("language", "written", "spoken"), CASES)
def test_one_sentence_is_said_as_a_reader_would(language, written, spoken):
    settings = TextSettings(language=language)
    assert normalise(written, settings) == spoken
    assert len(split_sentences(written, settings)) == 1


def test_british_dates_have_the_day_first():
    assert normalise("3/5/2024", TextSettings(language="en-gb")) == "the third of may twenty twenty-four"


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Dr. Lee met J. Doe at 3.5 km.", '"Really?"', "So did I.", "Yes!"]),
        ("en", ["We left at 5 p.m.", "Then it rained.", "It is in the U.S.", "They know.", "He said no.", "So be it."]),
        ("en", ["The U.S. Army came at 5 p.m. Monday.", "I live on Main St.", "It is No. 5.", "Ask Ms. Day."]),
        (
            "en",
            ["Excuse me.", "Use it.", "He got a B.", "Sue is OK.", "I sat in the sun.", "Birds sang, e.g. The Lark."],
        ),
        ("en", ["it rained.", "we left.", "did you?"]),
        ("de", ["Am 3. Oktober kam Dr. Müller z. B. mit ca. 2 Karten.", "Er wurde 40.", "Dann kam der 2. Sieg."]),
        (
            "de",
            [
                "Es gab Obst, Brot usw.",
                "Das war 1990.",
                "Peter kam um 5 Uhr.",
                "Bis Juni.",
                "1945 kam er als 5. Spieler.",
            ],
        ),
    ],
)
def test_sentences_end_where_a_reader_ends_them(language, sentences):
    assert split_sentences(" ".join(sentences), TextSettings(language=language)) == sentences
