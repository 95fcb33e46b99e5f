"""Arguments drawn from a tool's JSON Schema and from nothing else."""

from decimal import Decimal

from jsonschema_rs import Draft202012Validator

FORMATS = {"date": "2026-01-31", "date-time": "2026-01-31T09:30:00Z", "time": "09:30:00", "duration": "P1D"}
DEEPEST = 3


class Generator:
    """`eagerness` is the chance of each optional key; `matching` gives a text for a pattern with no example."""

    def __init__(self, root, random, eagerness, matching=None):
        self.root, self.random, self.eagerness, self.matching = root, random, eagerness, matching

    def draw(self, schema, depth=0):
        if "$ref" in schema:
            return self.draw(self.root["$defs"][schema["$ref"].rpartition("/")[2]], depth)
        if "enum" in schema:
            return self.random.choice(schema["enum"])
        kinds = schema.get("type", [])
        kind = kinds if isinstance(kinds, str) else self.pick(kinds, depth) if kinds else None
        if kind is None and "anyOf" in schema:
            return self.draw(self.pick(schema["anyOf"], depth), depth)
        if kind == "object":
            return self.object(schema, depth)
        if kind == "array":
            count = min(max(schema.get("minItems", 1), 1 + (depth < 2)), schema.get("maxItems", 99))
            count = count if depth < 2 * DEEPEST else schema.get("minItems", 0)
            return [self.draw(schema.get("items", {}), depth) for _ in range(count)]
        if kind in ("integer", "number"):
            least = schema["exclusiveMinimum"] + 1 if "exclusiveMinimum" in schema else schema.get("minimum", -9)
            most = schema["exclusiveMaximum"] - 1 if "exclusiveMaximum" in schema else schema.get("maximum", least + 99)
            return min(max(least, Decimal("2.5") if kind == "number" and "description" not in schema else 2), most)
        return {"boolean": True, "null": None}[kind] if kind in ("boolean", "null") else self.text(schema)

    def pick(self, forms, depth):
        """Recursion has to end, and the first form is usually the simplest."""
        return self.random.choice(forms) if depth < DEEPEST else forms[0]

    def object(self, schema, depth):
        rules = schema | schema.get("then", {})
        forms = [self.pick(each["anyOf"], depth) for each in (rules, *rules.get("allOf", ())) if "anyOf" in each]
        properties = schema.get("properties", {}) | (forms[0].get("properties", {}) if forms else {})
        value = {}

        def adding(*keys):
            keys = [*keys, *(other for key in keys for other in schema.get("dependentRequired", {}).get(key, ()))]
            return value | {key: self.draw(properties.get(key, {}), depth + 1) for key in keys if key not in value}

        required = [key for each in (schema, *forms) for key in each.get("required", ())]
        if "_type" in required or ("_type" in properties and self.random.random() < self.eagerness):
            value = adding("_type")
        for rule in rules.get("allOf", ()):
            if "then" in rule and Draft202012Validator(rule["if"]).is_valid(value):
                properties |= rule["then"]["properties"]
        value = adding(*required)
        limits = {key: rules[key] for key in ("maxProperties", "dependentSchemas") if key in rules}
        bans = [rule for rule in rules.get("allOf", ()) if "else" in rule]
        allows = Draft202012Validator({"allOf": [limits, *bans]}).is_valid
        optional = [key for key in properties if key[0] != "_"] if properties else ["x"]
        for key in self.random.sample(optional, len(optional)):
            is_wanted = properties and depth < DEEPEST and "_nil" not in value and self.random.random() < self.eagerness
            if (is_wanted or len(value) < schema.get("minProperties", 0)) and allows(value | {key: [0]}):
                value = more if allows(more := adding(key)) else value
        return value

    def text(self, schema):
        if "examples" in schema:
            return schema["examples"][0]
        if "pattern" in schema:
            return self.matching(schema)
        plain = "AAAA" if "contentEncoding" in schema else "a" * max(1, schema.get("minLength", 1))
        return FORMATS.get(
            schema.get("format"), plain.ljust(schema.get("minLength", 0), "A")[: schema.get("maxLength")]
        )
