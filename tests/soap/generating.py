"""Arguments drawn from a tool's JSON Schema and from nothing else."""

from decimal import Decimal
from functools import reduce

from jsonschema_rs import Draft202012Validator

FORMATS = {"date": "2026-01-31", "date-time": "2026-01-31T09:30:00Z", "time": "09:30:00", "duration": "P1D"}
DEEPEST = 3
FREE_NAMES = ("x", "{urn:example}x")


def both(schema, other):
    """One schema with the keywords of two, as where `$ref` or an alternative has others beside it."""
    merged = schema | other
    for keyword in schema.keys() & other.keys():
        if isinstance(schema[keyword], dict) and isinstance(other[keyword], dict):
            merged[keyword] = both(schema[keyword], other[keyword])
        elif keyword == "required":
            merged[keyword] = schema[keyword] + other[keyword]
        elif keyword in ("minItems", "maxItems"):
            merged[keyword] = (max if keyword == "minItems" else min)(schema[keyword], other[keyword])
    return merged


def can_hold(schema):
    return all(each.get("minItems", 0) <= each.get("maxItems", 99) for each in schema.get("properties", {}).values())


def without(schema, keyword):
    return {key: value for key, value in schema.items() if key != keyword}


class Generator:
    """`eagerness` is the chance of each optional key; `matching` gives a text for a pattern with no example."""

    def __init__(self, root, random, eagerness, matching=None):
        self.root, self.random, self.eagerness, self.matching = root, random, eagerness, matching
        self.serial = 0
        """Added to texts and numbers, to set the items of a list apart where the schema asks for that."""

    def draw(self, schema, depth=0):
        if "$ref" in schema:
            defined = self.root["$defs"][schema["$ref"].rpartition("/")[2]]
            return self.draw(both(defined, without(schema, "$ref")), depth)
        if "enum" in schema:
            return self.random.choice(schema["enum"])
        kinds = schema.get("type", [])
        kind = kinds if isinstance(kinds, str) else self.pick(kinds, depth) if kinds else None
        if kind is None and "anyOf" in schema:
            return self.draw(both(self.pick(schema["anyOf"], depth), without(schema, "anyOf")), depth)
        if kind == "object":
            return self.object(schema, depth)
        if kind == "array":
            count = min(max(schema.get("minItems", 1), 1 + (depth < 2)), schema.get("maxItems", 99))
            count = count if depth < 2 * DEEPEST else schema.get("minItems", 0)
            return self.items(schema, count, depth)
        if kind in ("integer", "number"):
            least = schema["exclusiveMinimum"] + 1 if "exclusiveMinimum" in schema else schema.get("minimum", -9)
            most = schema["exclusiveMaximum"] - 1 if "exclusiveMaximum" in schema else schema.get("maximum", least + 99)
            usual = Decimal("2.5") if kind == "number" and "description" not in schema else 2
            return min(max(least, usual) + self.serial, most)
        return {"boolean": True, "null": None}[kind] if kind in ("boolean", "null") else self.text(schema)

    def items(self, schema, count, depth):
        items, serial = [], self.serial
        for _ in range(count):
            items.append(self.draw(schema.get("items", {}), depth))
            self.serial += schema.get("uniqueItems", False)
        self.serial = serial
        return items

    def pick(self, forms, depth):
        """Recursion has to end, and the first form is usually the simplest."""
        return self.random.choice(forms) if depth < DEEPEST else forms[0]

    def forms(self, choices, depth):
        """One alternative from each list, such that no list has to be both longer and shorter than some length."""
        chosen = []
        for alternatives in choices:
            chosen.append(self.pick([each for each in alternatives if can_hold(reduce(both, chosen, each))], depth))
        return chosen

    def object(self, schema, depth):
        rules = schema | schema.get("then", {})
        forms = self.forms([each["anyOf"] for each in (rules, *rules.get("allOf", ())) if "anyOf" in each], depth)
        narrowings = [each.get("properties", {}) for each in forms]
        properties = reduce(both, narrowings, dict(schema.get("properties", {})))
        value = {}

        def adding(*keys):
            keys = [*keys, *(other for key in keys for other in schema.get("dependentRequired", {}).get(key, ()))]
            return value | {key: self.draw(properties.get(key, {}), depth + 1) for key in keys if key not in value}

        required = [key for each in (schema, *forms) for key in each.get("required", ())]
        if "_type" in required or ("_type" in properties and self.random.random() < self.eagerness):
            value = adding("_type")
        for rule in rules.get("allOf", ()):
            while "if" in rule:
                rule = rule.get("then" if Draft202012Validator(rule["if"]).is_valid(value) else "else", {})
            properties |= rule.get("properties", {})
            required += rule.get("required", ())
        properties = reduce(both, narrowings, properties)
        value = adding(*required)
        limits = {key: rules[key] for key in ("maxProperties", "dependentSchemas") if key in rules}
        bans = [rule for rule in rules.get("allOf", ()) if "else" in rule]
        bans += [{"if": schema["if"], "else": schema["else"]}] if "else" in schema else []
        allows = Draft202012Validator({"allOf": [limits, *bans]}).is_valid
        optional = [key for key in properties if key[0] != "_"] if properties else FREE_NAMES
        for key in self.random.sample(optional, len(optional)) if properties else optional:
            is_wanted = properties and depth < DEEPEST and "_nil" not in value and self.random.random() < self.eagerness
            if (is_wanted or len(value) < schema.get("minProperties", 0)) and allows(value | {key: [0]}):
                value = more if allows(more := adding(key)) else value
        return value

    def text(self, schema):
        if "examples" in schema:
            return schema["examples"][0]
        if "pattern" in schema:
            return self.matching(schema)
        letter = chr(ord("a") + self.serial)
        plain = "AAAA" if "contentEncoding" in schema else letter * max(1, schema.get("minLength", 1))
        return FORMATS.get(
            schema.get("format"), plain.ljust(schema.get("minLength", 0), "A")[: schema.get("maxLength")]
        )
