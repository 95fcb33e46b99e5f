import re

from hypothesis import given
from hypothesis import strategies as st

from reach_proxy.protocols.xml.content import Particle, allows

BOUNDS = st.sampled_from([(1, 1), (0, 1), (0, 3), (2, 2), (1, 3)])
MODELS = st.recursive(
    st.builds(lambda bounds, key: Particle(*bounds, key), BOUNDS, st.sampled_from("abc")),
    lambda inner: st.builds(
        lambda bounds, members, is_choice: Particle(*bounds, members=members, is_choice=is_choice),
        BOUNDS,
        st.lists(inner, min_size=1, max_size=3),
        st.booleans(),
    ),
    max_leaves=4,
)


def as_pattern(model):
    inner = model.key or ("|" if model.is_choice else "").join(map(as_pattern, model.members))
    return f"(?:{inner}){{{model.least},{model.most}}}"


@given(MODELS, st.text("abc", max_size=4))
def test_a_content_model_allows_what_its_regular_expression_matches(model, order):
    assert allows(model, order) == bool(re.fullmatch(as_pattern(model), order))
