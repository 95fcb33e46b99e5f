import random

import pytest

from reach_proxy.mapping.params import ParamSchema

LIST = {"type": "array"}


@pytest.mark.parametrize(
    ("schema", "wanted"),
    [
        ({"anyOf": [LIST, {}]}, "a"),
        ({"oneOf": [LIST, {"description": "Anything."}]}, "a"),
        ({"anyOf": [LIST, {"type": "null"}]}, ["a"]),
        ({**LIST, "anyOf": [{"minItems": 1}, {"maxItems": 0}]}, ["a"]),
        ({"allOf": [LIST, {}]}, ["a"]),
    ],
)
def test_a_value_is_coerced_only_if_no_alternative_takes_it_as_it_is(schema, wanted):
    params = ParamSchema({"type": "object", "properties": {"x": schema}}, written=False)
    assert params.clean({"x": "a"}, reject_unknown=True).checked() == {"x": wanted}


@pytest.mark.parametrize("seed", range(20))
def test_rows_in_a_list_are_cleaned_as_each_would_be_alone(seed):
    pick = random.Random(seed)
    kinds = [{"type": "string"}, {"type": "integer"}, {}, {"enum": ["A"]}, {"type": "integer", "default": 1}, LIST]
    row = {"properties": {name: pick.choice(kinds) for name in "ab"}}
    alone = ParamSchema({"type": "object", "properties": {"x": row}}, written=True)
    listed = ParamSchema({"type": "object", "properties": {"x": {**LIST, "items": row}}}, written=True)
    for _ in range(100):
        rows = [{pick.choice("aabbAz"): pick.choice([1, "1", "a", None, True])} for _ in range(pick.randrange(3))]
        wanted = [alone.clean({"x": each}, reject_unknown=False).params["x"] for each in rows]
        assert repr(listed.clean({"x": rows}, reject_unknown=False).params["x"]) == repr(wanted)
