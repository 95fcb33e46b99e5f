"""Numbers in a sentence: in digits, in Chinese numerals or in English words."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from reach_proxy.routing.language.phrases import Span

_DIGITS = dict(zip("零一二三四五六七八九〇两幺", (*range(10), 0, 2, 1), strict=True))
_UNITS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: number for number, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_WORDS |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALE = f"(?:{'|'.join(_SCALES)})"
_MEASURES = "个件条张份次位名台本页天周月年元块岁度秒分小米斤笔只箱瓶人号楼层"

CHINESE_NUMERAL = f"[{''.join(_DIGITS)}十][{''.join(_DIGITS | _UNITS)}]{{0,19}}"
_ENGLISH_WORD = f"(?:{'|'.join(_WORDS)})"
_UNREAD = rf"""(?<=[十百千万0])(?:多(?!少)|余(?!额)|几|来(?=个))
    | (?:分之|[块元米斤](?![一两][{_MEASURES}下])|(?<=[百千万亿])) (?:{CHINESE_NUMERAL}|[0-9]+[百千]?)
    | \ (?:point(?:\ {_ENGLISH_WORD})+ | and\ a\ (?:half|quarter) | thirds? | (?-i:k|M|bn))\b
    | (?:\ 000)+\b"""
"""What makes the number before it vague, or part of a form that is not read: 一百多, 三块五, 1万2, two point five."""
_NUMBER = re.compile(
    rf"""(?P<minus> (?<![0-9a-z])- | 负 | 零下 | \bminus\ )?
        (?: (?<![0-9a-z_.:/])(?<![0-9a-z]-)(?<![0-9],)
            (?P<digits> (?:[0-9]{{1,3}}(?:,[0-9]{{3}}){{1,9}} | [0-9]{{1,30}}) (?:\.[0-9]{{1,30}})? )
            (?![0-9]|[-.:/,e][0-9]|(?-i:[kw])\b) (?P<scale> [百千万亿]{{1,2}} | (?:\ {_SCALE}\b){{1,2}} )?
          | (?<!星期)(?<!礼拜)(?<!周)(?P<chinese> {CHINESE_NUMERAL} ) (?:点(?P<fraction>[{"".join(_DIGITS)}]+))?
          | \b(?P<english> {_ENGLISH_WORD}
                (?:[ -](?:{_ENGLISH_WORD}|{_SCALE}(?:\ and(?=\ {_ENGLISH_WORD}\b))?)\b){{0,12}} )\b )
        (?: (?P<half> 个半 | (?=(?:[天年分]|小时)半) | \ and\ a\ half\b(?!\ {_SCALE}) )
          | (?P<unread> {_UNREAD} ) )?""",
    re.IGNORECASE | re.VERBOSE,
)
_MEASURE = re.compile(f"[{_MEASURES}]")
_NOT_A_COUNT = re.compile(
    "一[下些点直起共样般定切]|十分(?!钟)|零件|两者|(?:一两|两三|三四|四五|五六|六七|七八|八九)(?![一二三四五六七八九零])"
)


class Number(NamedTuple):
    value: int | Decimal
    span: Span
    is_certain: bool
    """False for what may as well be an article or part of a name, such as "one", 一个 or the 三 of 三亚."""


def numbers_in(text: str) -> Iterator[Number]:
    for found in _NUMBER.finditer(text):
        if found["unread"]:
            continue
        if found["digits"]:
            scales = re.findall("[a-z]+|[百千万亿]", (found["scale"] or "").lower())
            scale = math.prod((_UNITS | _SCALES).get(each, 1) for each in scales)
            value, is_certain = Decimal(found["digits"].replace(",", "")), True
            value = value * scale if scale > 1 else value
        elif numeral := found["chinese"]:
            if _NOT_A_COUNT.match(text, found.start("chinese")):
                continue
            value = Decimal(f"{chinese_number(numeral)}.{spelled_digits(found['fraction'] or '')}")
            is_certain = len(found[0]) > 1 or (numeral != "一" and _MEASURE.match(text, found.end()) is not None)
        else:
            value, is_certain = Decimal(_english_number(found["english"])), found["english"].lower() != "one"
        if found["half"] is not None:
            value += Decimal("0.5")
        value = value.copy_negate() if found["minus"] else value
        yield Number(int(value) if value == value.to_integral_value() else value, found.span(), is_certain)


def spelled_digits(numeral: str) -> str:
    return "".join(str(_DIGITS[character]) for character in numeral)


def chinese_number(numeral: str) -> int:
    """Reads 一百零五 as 105, 一百五 as 150 and 二零二五 as 2025."""
    if _UNITS.keys().isdisjoint(numeral):
        return int(spelled_digits(numeral))
    unit = next(unit for unit in reversed(_UNITS) if unit in numeral)
    before, _, after = numeral.partition(unit)
    rest = chinese_number(after or "零") * (_UNITS[unit] // 10 if after in _DIGITS else 1)
    return (chinese_number(before or "一") or 1) * _UNITS[unit] + rest


def _english_number(words: str) -> int:
    total = group = 0
    for word in re.split("[ -]", words.lower()):
        if word in ("dozen", "hundred"):
            group *= _SCALES[word]
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        elif word in _WORDS:
            follows_on = group % 100 == 0 or (group % 100 >= 20 and group % 10 == 0 and _WORDS[word] < 10)
            group = group + _WORDS[word] if follows_on else int(f"{group}{_WORDS[word]}")
    return total + group
