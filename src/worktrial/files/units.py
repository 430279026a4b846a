"""The currencies and other units that stand beside a number, or in a column's name."""

import re

PERCENT = "%"
DATE = "date"  # The number is then a spreadsheet's count of days.

# A sign, and the currencies that share it.
_CURRENCIES = """
    $ USD CAD AUD NZD HKD SGD MXN TWD ARS CLP COP, € EUR, £ GBP, ¥ JPY CNY, ₹ INR, ₩ KRW, ₽ RUB,
    ₺ TRY, ₪ ILS, ₫ VND, ₦ NGN, ₱ PHP, ฿ THB, ₴ UAH, ₿ BTC, zł PLN, Kč CZK, kr SEK NOK DKK ISK,
    R$ BRL, CHF, ZAR, AED, SAR, HUF, IDR, MYR, KES, EGP, PKR
"""
_SIGN_OF = {code: one.split()[0] for one in _CURRENCIES.split(",") for code in one.split()}
_SPELLINGS = {
    "US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD", "HK$": "HKD",
    "S$": "SGD", "RMB": "CNY", "元": "CNY", "円": "JPY", "Rs": "INR", "Rs.": "INR", "kr.": "kr",
}  # fmt: skip
_CURRENCY_WORDS = {"dollar": "$", "euro": "€", "yen": "JPY", "yuan": "CNY", "rupee": "INR"}
COMMON_MEASURES = """
    mm millimeter millimetre, cm centimeter centimetre, m meter metre, km kilometer kilometre,
    inch inche, ft foot feet, yd yard, mi mile, mg milligram, g gram, kg kilogram, lb pound,
    oz ounce, ml milliliter millilitre, l liter litre, gal gallon, s sec second, min minute,
    h hr hour, day, week, month, yr year, deg degree, rad radian, cent, mph, kph, hz, khz,
    mhz, kj, kw, kwh, ev, pa, kpa, atm, mol, nm, kb, mb, gb
"""
_MEASURES = f"""{COMMON_MEASURES}, kph km/h, mwh, tb, ms millisecond, tonne, °c, °f, bp bps, m² m2,
    m³ m3, km² km2, m/s, % percent pct"""
_MEASURE_OF = {name: names.split()[0] for names in _MEASURES.split(",") for name in names.split()}
_MONEY = {"price", "cost", "revenue", "sales", "salary", "fee", "profit", "rent", "spend"}

# For a pattern. The longest come first.
CURRENCY = "|".join(map(re.escape, sorted([*_SIGN_OF, *_SPELLINGS], key=len, reverse=True)))


def unit_of(word: str) -> str | None:
    """One name for all the ways to write a unit. None if the word is no unit that is known."""
    if word in _SIGN_OF or word in _SPELLINGS:
        return _SPELLINGS.get(word, word)
    if (lower := word.lower()) in ("usd", "eur", "gbp", "jpy", "chf", "cad", "aud", "inr", "cny"):
        return word.upper()  # Other codes, such as TRY, are words in lower case.
    for form in (lower, lower.removesuffix("s")):
        if known := _MEASURE_OF.get(form) or _CURRENCY_WORDS.get(form):
            return known
    return None


def is_currency(unit: str) -> bool:
    return unit in _SIGN_OF


def units_agree(one: str, other: str) -> bool:
    """A bare number agrees with any unit, and $ with any dollar."""
    if not one or not other or one == other:
        return True
    return _SIGN_OF.get(one) == other or _SIGN_OF.get(other) == one


def unit_in_name(name: str) -> str:
    """That of a column or a field, as in weight_kg, Price (€) or growthPct."""
    words = re.findall(r"[^\W\d_]+|[^\w\s()\[\]-]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    if any(word.lower() in ("%", "pct", "percent", "percentage") for word in words):
        return PERCENT
    if not words or {"per", "/"} & {word.lower() for word in words}:
        return ""
    unit = unit_of(words[-1]) or ""
    if not is_currency(unit) and unit != "cent" and _MONEY & {word.lower() for word in words}:
        return ""  # price_kg is the price of a kilogram.
    # In month, temp_min, plan_s and EV, the last word is no unit.
    return (
        ""
        if unit in ("s", "min", "day", "week", "month", "yr", "m", "l", "h", "ev", "pa")
        else unit
    )


def unit_in_format(number_format: str) -> str:
    """The per cent sign or the currency with which a spreadsheet shows a number."""
    first = re.sub(r"\[\$([^]-]*)[^]]*\]|\[[^]]*\]|[_*].", r" \1 ", number_format.partition(";")[0])
    if "%" in re.sub(r'"[^"]*"|\\.', "", first):
        return PERCENT
    words = re.findall(r'[^\s\d#?.,()"+-]+', first.replace("\\", ""))
    return next((unit for unit in map(unit_of, words) if unit and is_currency(unit)), "")
