from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reach_proxy.mapping.params import ParamSchema

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.decimals(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "X", "a", "b"]), inner, max_size=3)
    ),
    max_leaves=8,
)


def clean(properties, params, reject=False, written=True, **more):
    schema = ParamSchema({"type": "object", "properties": properties, **more}, written=written)
    return schema.clean(params, reject_unknown=reject)


@pytest.mark.parametrize(
    ("schema", "given", "expected"),
    [
        ({"type": "integer"}, "3", 3),
        ({"type": "integer"}, Decimal("3.0"), 3),
        ({"type": "number"}, " 1.10 ", Decimal("1.10")),
        ({"type": "string"}, 123, "123"),
        ({"type": "string"}, Decimal("0.00000001"), "0.00000001"),
        ({"type": "boolean"}, "TRUE", True),
        ({"enum": ["brief", "full"]}, "Full", "full"),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array", "items": {"type": "integer"}}, "7", [7]),
        ({"type": "array", "items": {"type": "integer"}}, '["7", 8]', [7, 8]),
        ({"type": "object", "properties": {"a": {"type": "integer"}}}, '{"A": "1"}', {"a": 1}),
        ({"type": ["string", "integer"]}, "3", "3"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "3", 3),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, None, None),
        ({"type": "object"}, {"any": {"thing": None}}, {"any": {"thing": None}}),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, {"k": "1"}, {"k": 1}),
    ],
)
def test_lossless_coercions(schema, given, expected):
    value = clean({"x": schema}, {"x": given}).checked()["x"]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("schema", "given"),
    [
        ({"type": "integer"}, Decimal("3.7")),
        ({"type": "integer"}, "3.7"),
        ({"type": "integer"}, "007"),
        ({"type": "integer"}, True),
        ({"type": "integer"}, "1e9999"),
        ({"type": "number"}, "NaN"),
        ({"type": "boolean"}, "maybe"),
        ({"type": "string"}, ["a"]),
        ({"enum": ["ab", "AB"]}, "Ab"),
        ({"type": "string", "pattern": "^SO\\d+$"}, "SO1\n"),
        ({"type": "string", "format": "date"}, "2027-13-01"),
    ],
)
def test_anything_lossy_is_a_fault(schema, given):
    assert [fault["field"] for fault in clean({"x": schema}, {"x": given}).faults] == ["x"]


def test_unknown_params_are_dropped_at_every_depth_or_refused():
    schema = {"order_id": {}, "lines": {"type": "array", "items": {"properties": {"sku": {}}}}}
    given = {"Order-ID": 1, "dry_run": True, "lines": [{"sku": "a", "price": 0}]}
    cleaned = clean(schema, given)
    assert (cleaned.params, cleaned.dropped) == (
        {"order_id": 1, "lines": [{"sku": "a"}]},
        ["dry_run", "lines[0].price"],
    )
    assert [fault["field"] for fault in clean(schema, given, reject=True).faults] == ["dry_run", "lines[0].price"]


def test_two_spellings_of_one_param_must_agree():
    assert not clean({"user_id": {"type": "integer"}}, {"userId": "1", "user_id": 1}).faults
    assert clean({"user_id": {}}, {"userId": 1, "user_id": 2}).faults[0]["field"] == "user_id"


def test_null_is_absent_only_where_optional_and_not_nullable():
    schema = {"a": {"type": "string", "default": "d"}, "b": {"type": ["string", "null"]}, "c": {"type": "string"}}
    assert clean(schema, {"a": None, "b": None, "c": None}).checked() == {"a": "d", "b": None}
    assert clean(schema, {"c": None}, required=["c"]).faults[0]["field"] == "c"


def test_imported_defaults_are_left_to_the_target():
    assert clean({"a": {"default": 1}}, {}, written=False).checked() == {}


def test_every_fault_says_what_came_and_what_is_allowed():
    schema = {"level": {"enum": ["brief", "full"]}, "n": {"type": "integer", "maximum": 5}, "id": {"type": "string"}}
    faults = {fault.pop("field"): fault for fault in clean(schema, {"level": "all", "n": 9}, required=["id"]).faults}
    assert faults == {
        "level": {"problem": 'must be one of ["brief","full"]', "got": "all", "allowed": {"enum": ["brief", "full"]}},
        "n": {"problem": "must be at most 5", "got": 9, "allowed": {"maximum": 5, "type": "integer"}},
        "id": {"problem": "is required", "allowed": {"type": "string"}},
    }


def test_a_recursive_schema_is_followed():
    node = {"type": "object", "properties": {"n": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}}}
    cleaned = clean(
        {"x": {"$ref": "#/$defs/node"}}, {"x": {"next": {"next": {"n": "1", "junk": 0}}}}, **{"$defs": {"node": node}}
    )
    assert (cleaned.params, cleaned.dropped) == ({"x": {"next": {"next": {"n": 1}}}}, ["x.next.next.junk"])


@given(json_values, st.sampled_from(["string", "integer", "number", "boolean", "array", "object"]))
def test_cleaning_twice_changes_nothing_more(value, kind):
    schema = {"x": {"type": kind, "items": {"type": "string"}, "properties": {"a": {"type": "number"}}}}
    once = clean(schema, {"x": value})
    twice = clean(schema, once.params)
    assert (twice.params, twice.dropped, twice.faults) == (once.params, [], once.faults)


EITHER = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}, "c": {}},
    "anyOf": [{"required": ["a"]}, {"required": ["b", "c"]}],
    "dependentRequired": {"c": ["b"]},
    "maxProperties": 2,
}


@pytest.mark.parametrize(
    ("value", "faults"),
    [
        ({"a": 1, "b": None}, []),
        ({}, ["o must have a or b with c"]),
        ({"a": "x"}, ["o.a must be of type integer"]),
        ({"a": 1, "c": 1}, ["o.b is required"]),
        ({"a": 1, "b": 1, "c": 1}, ["o must have at most 2 of its fields (a, b, c)"]),
    ],
)
def test_a_fault_among_alternatives_names_its_cause(value, faults):
    schema = ParamSchema({"properties": {"o": {"anyOf": [EITHER, {"type": "null"}]}}}, written=False)
    found = schema.clean({"o": value}, reject_unknown=True).faults
    assert [f"{fault['field']} {fault['problem']}" for fault in found] == faults
