import json

from hypothesis import given
from hypothesis import strategies as st

from reach_proxy.mapping.text import JsonCleaner, clean_json

awkward_text = st.text(st.sampled_from('a刘"\\\t\n\x00\x1f {'), max_size=8)
documents = st.dictionaries(awkward_text, st.lists(awkward_text | st.integers(), max_size=3), max_size=3)


def sloppy(value):
    """JSON as a careless program writes it: only quotes and backslashes escaped, and NULs between the tokens."""
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, dict):
        return "{\0" + ",\n".join(f"{sloppy(key)}:\x1a{sloppy(item)}" for key, item in value.items()) + "}"
    return "[" + ",".join(map(sloppy, value)) + "]" if isinstance(value, list) else str(value)


@given(documents, st.integers(1, 9))
def test_cleaning_loses_nothing_wherever_the_chunks_are_cut(value, size):
    dirty, cleaner = b"\xef\xbb\xbf" + sloppy(value).encode(), JsonCleaner()
    cleaned = b"".join(cleaner.feed(dirty[at : at + size]) for at in range(0, len(dirty), size)) + cleaner.finish()
    assert json.loads(cleaned.decode()) == value


@given(documents)
def test_a_whole_reply_is_cleaned_when_only_its_strings_hold_control_characters(value):
    dirty = sloppy(value).replace("{\0", "{").replace(":\x1a", ":").encode()
    assert json.loads(clean_json(dirty)) == json.loads(dirty, strict=False)


@given(documents)
def test_clean_json_keeps_its_bytes(value):
    text = json.dumps(value, indent="\t", ensure_ascii=False).encode()
    assert clean_json(text) == text
