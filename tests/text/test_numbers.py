"""Signs, units, money, times and dates in every language, shown on characters."""

# ruff: noqa: E501

import re
import tomllib
from importlib import resources

import pytest

from corpora import needs_espeak
from speaking import rows, said
from stretto.text.grammar import grammar_of
from stretto.text.normalise import normalise
from stretto.text.numerals import Numerals
from stretto.text.settings import TextSettings

CASES = """
es | Hace -4 grados, o −0,5. | hace menos cuatro grados, o menos cero coma cinco.
fr | Il fait -4 (–12 demain) | il fait moins quatre (moins douze demain)
ru | Сейчас -4 °C | сейчас минус четыре градуса цельсия
uk | Зараз -4 °C | зараз мінус чотири градуси цельсія
pl | Jest -5 °C | jest minus pięć stopni celsjusza
da | Det er -4 grader | det er minus fire grader
tr | Hava -4 derece, %50 nem | hava eksi dört derece, yüzde elli nem
hu | Ma -4 fok, 2 perc | ma mínusz négy fok, két perc
zh | 今天-4°C，湿度50% | 今天负四摄氏度，湿度百分之五十
ja | 気温は-4°C | 気温は摂氏マイナス四度
es | De 10-20 años y COVID-19 | de diez a veinte años y covid-diecinueve
nl | 19.5 graden, 19,5 of 1.200 | negentien komma vijf graden, negentien komma vijf of duizendtweehonderd
it | 0.125 e 3.14 | zero virgola uno due cinque e tre virgola quattordici
de | 21.5 °C in Version 2.0 | einundzwanzig komma fünf grad celsius in version zwei punkt null
en | 21 °C or 21ºC | twenty-one degrees celsius or twenty-one degrees celsius
en | 1013 hPa, 450 W, 12 µg/m³ | one thousand and thirteen hectopascals, four hundred and fifty watts, twelve micrograms per cubic meter
en | 1 Wh, 230 V, 16 A, 40 dB, 100 Mbps | one watt hour, two hundred and thirty volts, sixteen amperes, forty decibels, one hundred megabits per second
en | Seat 12A has 4K video, 18-21°C, 1h 30m | seat twelve a has four k video, eighteen to twenty-one degrees celsius, one hour thirty minutes
en | 5 CHF, C$5 or ₩500 | five francs, five canadian dollars or five hundred won
de | 1013 hPa, 12 µg/m³, 1 kWh, in 1 h | eintausenddreizehn hektopascal, zwölf mikrogramm pro kubikmeter, eine kilowattstunde, in einer stunde
es | 21ºC, 450 W, 12 µg/m³ | veintiún grados celsius, cuatrocientos cincuenta vatios, doce microgramos por metro cúbico
fr | 90 km/h et 5 Go | quatre-vingt-dix kilomètres par heure et cinq gigaoctets
ru | 100 км/ч, до 5 км, 5 с половиной | сто километров в час, до пяти километров, пять с половиной
es | 1 hora, 1 día, 21 minutos, 200 personas, el 1 de mayo | una hora, un día, veintiún minutos, doscientas personas, el uno de mayo
fr | 1 minute, 21 heures, 1 jour | une minute, vingt-et-une heures, un jour
pl | 2 minuty, 22 h, 1 minutę, 2 koty | dwie minuty, dwadzieścia dwie godziny, jedną minutę, dwa koty
ru | 21 минута, 2 мин, 2 часа, через 1 минуту | двадцать одна минута, две минуты, два часа, через одну минуту
pt | 2 horas e 2 dias | duas horas e dois dias
it | 1 settimana, 1 minuto | una settimana, un minuto
cs | 2 minuty, 1 hodina, 2 dny | dvě minuty, jedna hodina, dva dny
sv | 1 minut, 1 år | en minut, ett år
ro | 1 oră, 2 ore, 1 minut | o oră, două ore, un minut
fr | À 14h30, 9 h 05 ou 1h | à quatorze heures trente, neuf heures cinq ou une heure
nl | Om 12:08, 9:00 of 14.30 uur | om twaalf uur acht, negen uur of veertien uur dertig
pl | O 14:30 | o czternastej trzydzieści
sv | Vi ses kl. 14.05 | vi ses klockan fjorton noll fem
nl | De 3e keer, de 1ste dag | de derde keer, de eerste dag
fr | Le 1er mai, la 1re fois, au XIXe siècle | le premier mai, la première fois, au dix-neuvième siècle
es | El 3º piso, la 1.ª vez | el tercer piso, la primera vez
nl | € 12,50, € 5,- of € 0,25/kWh | twaalf euro vijftig, vijf euro of vijfentwintig cent per kilowattuur
es | 12,50 € o $4 millones | doce euros con cincuenta o cuatro millones de dólares
es-MX | $20 | veinte pesos
pl | 12,50 zł | dwanaście złotych pięćdziesiąt
es | 17/09/2013 | diecisiete de septiembre de dos mil trece
fr | 01/05/2020 | premier mai deux mille vingt
ru | 17.09.2013, в 2020 году | семнадцатого сентября две тысячи тринадцатого года, в две тысячи двадцатом году
pl | 2013-09-17 | siedemnastego września dwa tysiące trzynastego
cs | 21. 9. 2013 | dvacátého prvního září dva tisíce třináct
zh | 2013年9月17日 | 二零一三年九月十七日
fr | 10 000 places, 1/2, 3.11.7 | dix mille places, un demi, trois point onze point sept
nl | 12 t/m 15, bel 06-12 | twaalf tot en met vijftien, bel nul zes-twaalf
es | A la 1, en 1 h 30 min | a la una, en una hora treinta minutos
de | Am 17/09/2013, Kapitel IV | am siebzehnten september zweitausenddreizehn, kapitel vier
en | A 60W bulb, ~5 mm, <2 kg, 3 - 5 days | a sixty watt bulb, about five millimeters, less than two kilograms, three to five days
en | See https://a.org/b?c=1&d=2. | see a dot org slash b.
ru | 5 руб. и 2 км | пять рублей и два километра
es | 31/02/2013 | treinta y uno cero dos dos mil trece
en | 2024-03-15T14:30:00.5-05:00 | march fifteenth, twenty twenty-four, fourteen thirty u t c minus five
es | 2024-03-15T14:30:00Z | quince de marzo de dos mil veinticuatro, catorce y treinta u t c
en | 5 in. wide, 1/2 in thick, 1 in 5, 2 in long lines | five inches wide, one half inch thick, one in five, two in long lines
en | 1½ oz, 1/2 tsp, 5 kWh/day, 3h 5m 10s | one and a half ounces, one half teaspoon, five kilowatt hours per day, three hours five minutes ten seconds
en | In 1990 A man in seat 12 A with 3 A-levels drew 2 A | in nineteen ninety a man in seat twelve a with three a-levels drew two amperes
en | In 1961 J. F. Kennedy won | in nineteen sixty-one j f kennedy won
en | Sun 800 W, Sat/Sun 21 degrees C, tea w/o milk | sun eight hundred watts, saturday sunday twenty-one degrees celsius, tea without milk
en | sensor.big_room is ≤5 | sensor dot big room is at most five
de | Es steht 3:1. 10 - 15 mm, 3-1, 22-6 Uhr | es steht drei zu eins. zehn bis fünfzehn millimeter, drei zu eins, zweiundzwanzig bis sechs uhr
de | Ruf 112 an, +49 30 123456, 1/2 l, <5 % | ruf eins eins zwei an, plus vier neun, drei null, eins zwei drei vier fünf sechs, ein halber liter, unter fünf prozent
nl | Het werd 3-1 bij 10 – 15 °C, 22-6 uur | het werd drie één bij tien tot vijftien graden celsius, tweeëntwintig tot zes uur
nl | -€ 5 of € -5, € 3 mln, 1/2 kg | min vijf euro of min vijf euro, drie miljoen euro, een half kilogram
nl | Bel 06-12345 | bel nul zes, één twee drie vier vijf
es | Llama al 612 345 600 o al +34 900 100 200 | llama al seiscientos doce, trescientos cuarenta y cinco, seiscientos o al más treinta y cuatro, novecientos, cien, doscientos
es | 1.000.000 €, 3 M€, 5 mil €, 2 mil millones € | un millón de euros, tres millones de euros, cinco mil euros, dos mil millones de euros
fr | 2,5 M€, 5 k€, 5 m, <5 %, -5–3 °C | deux virgule cinq millions d'euros, cinq mille euros, cinq mètres, moins de cinq pour cent, moins cinq à trois degrés celsius
es | Felipe VI, Alfonso XIII, siglo IV | felipe sexto, alfonso trece, siglo cuatro
it | 1 ora nel XX secolo | un'ora nel ventesimo secolo
pl | O godz. 8:05, w XX wieku, 2 tys. osób | o godzinie ósmej zero pięć, w dwudziestym wieku, dwa tysiące osób
ru | Глава IV, от -5 до -2 °C, 5 млн руб. | глава четвертая, от минус пяти до минус двух градусов цельсия, пять миллионов рублей.
hu | Ma 2013. 09. 17. van, május 3-án | ma kétezertizenhárom szeptember tizenhetedike van, május harmadikán
tr | 5 TL | beş lira
"""
GRAMMAR = tomllib.loads(resources.files("stretto.text").joinpath("grammar.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("language", "written", "spoken"), rows(CASES))
def test_as_a_reader_says_it(language, written, spoken):
    assert normalise(written, TextSettings(language=language)) == spoken


@needs_espeak
@pytest.mark.parametrize(
    ("voice", "written", "words"),
    [
        ("es", "Hace -4 grados, 1 hora.", "Hace menos 4 grados, una hora."),
        ("nl", "19.5 graden om 12:08.", "19 komma 5 graden om 12 uur 8."),
        ("ru", "41 мин, -4.", "40 одна минута, минус 4."),
        ("bn", "আজ -4.", "আজ মাইনাস 4."),
    ],
)
def test_phonemes_get_the_same_words_and_leave_plain_digits_to_espeak(voice, written, words):
    assert normalise(written, TextSettings(phonemes=voice)) == words
    assert said(written, phonemes=voice) == said(words, phonemes=voice)


@pytest.mark.parametrize("language", sorted(set(GRAMMAR) - {"en", "de", "bn", "ur"}))
def test_each_language_has_the_forms_that_it_names_and_leaves_no_sign(language):
    grammar, numerals = grammar_of(language), Numerals(language, "", keep_digits=False)
    forms = {grammar.counting, grammar.minute, grammar.day, grammar.first_day, grammar.year, grammar.dated_year}
    forms |= {*grammar.genders, *grammar.forms, *grammar.ordinals.values(), *grammar.hours.values()}
    assert all(numerals._words(number, form) for form in forms - {""} for number in (1, 2, 21))
    text = "-1,5 °C, 2 km/h, 3 %, 4.50 €, 14:05, 9:00, 17.09.2013, 2 µg/m³"
    assert not re.search(r"[0-9０-９°%€/:{}]", normalise(text, TextSettings(language=language)))
