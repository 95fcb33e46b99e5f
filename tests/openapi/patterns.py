"""Makes a text that a regular expression is likely to match. Lookarounds are ignored, so the caller checks."""

import re
from re._parser import parse

PLAIN = "abcdefABCDEF0123456789"
RARE = "ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ_-.:@+ "
CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s", "NOT_DIGIT": r"\D", "NOT_WORD": r"\W", "NOT_SPACE": r"\S"}


def text_matching(pattern, random, longest_repeat=6):
    def spelled(nodes):
        return "".join(one(kind.name, value) for kind, value in nodes)

    def one(kind, value):
        match kind:
            case "LITERAL":
                return chr(value)
            case "ANY":
                return random.choice(PLAIN)
            case "NOT_LITERAL":
                return random.choice(PLAIN.replace(chr(value), ""))
            case "IN":
                return random.choice(_members(value))
            case "BRANCH":
                return spelled(random.choice(value[1]))
            case "SUBPATTERN":
                return spelled(value[3])
            case "MAX_REPEAT" | "MIN_REPEAT":
                fewest, most, inner = value
                count = random.randint(fewest, max(fewest, min(most, longest_repeat)))
                return "".join(spelled(inner) for _ in range(count))
        return ""

    return spelled(parse(pattern))


def _members(character_class):
    members = ""
    for kind, value in character_class:
        if kind.name == "LITERAL":
            members += chr(value)
        elif kind.name == "RANGE":
            members += "".join(map(chr, range(value[0], value[1] + 1)[:26]))
        elif kind.name == "CATEGORY":
            members += "".join(re.findall(CATEGORIES[value.name.removeprefix("CATEGORY_")], PLAIN + RARE))
    is_negated = character_class[0][0].name == "NEGATE"
    return [each for each in PLAIN + RARE if each not in members] or "é" if is_negated else members
