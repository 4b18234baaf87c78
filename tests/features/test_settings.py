import pytest

from features.corpus.source import CorpusSource
from features.errors import InputError
from features.settings import apply_setting, parse_yaml, validated

BOMB = "a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10)
)
CHAIN = "a0: &a0 [1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 100))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases stand for over"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested over 32"),
        (CHAIN, "nested over 32"),
        ("a: &a [*a]", "contains itself"),
        ("a: 1\na: 2", "line 2.*given twice"),
        ("pattern: {label}/x.wav", "in quotes"),
        ("a: !!int many", "does not fit its tag"),
        ("Ärger: 1".encode("cp1252"), "not UTF-8"),
        ("a" * 1_000_001, "too large"),
    ],
    ids=range(9),
)
def test_yaml_that_cannot_be_used_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "spec.yaml")


def test_ids_stay_text_and_a_setting_changes_one_use_of_an_alias():
    values = parse_yaml("a: &a {ids: [03, no], b: ~}\nc: *a\nd: {<<: *a, b: 1}", "spec.yaml")
    apply_setting(values, "c.ids.1=7")
    assert values == {
        "a": {"ids": ["03", "no"], "b": None},
        "c": {"ids": ["03", "7"], "b": None},
        "d": {"ids": ["03", "no"], "b": "1"},
    }


@pytest.mark.parametrize("pattern", ["{label}/{speaker}_*.wav", "*_{label}.wav", "{speaker}"])
@pytest.mark.parametrize("quote", ["", "'"])
def test_a_pattern_needs_no_quotes(pattern, quote):
    values = {"corpora": {"mine": "data"}}
    apply_setting(values, f"corpora.mine.pattern={quote}{pattern}{quote}")
    assert values == {"corpora": {"mine": {"path": "data", "pattern": pattern}}}


def test_short_forms_and_mistakes():
    values = {"folds": "stratified", "models": [{}]}
    apply_setting(values, "folds.k=3")
    assert values["folds"] == {"kind": "stratified", "k": "3"}
    for setting, message in [("models.1.C=1", "from 0 to 0"), ("repeats", "KEY=VALUE")]:
        with pytest.raises(InputError, match=message):
            apply_setting(values, setting)
    with pytest.raises(InputError, match=r"(?s)path: this key is needed.*Did you mean `targets`"):
        validated(CorpusSource, {"target": "arousal"}, "spec.yaml")
