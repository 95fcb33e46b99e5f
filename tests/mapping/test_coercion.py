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
