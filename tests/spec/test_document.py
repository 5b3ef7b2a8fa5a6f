import json

import jsonschema
import pytest
import yaml

from benchmarks.specs import SPECS, solved
from shieldc import SpecError, limits
from shieldc.spec.schema import json_schema
from tests.helpers import LAKE_YAML, ROOT

EDGE = "- {from: safe, to: fell, when: hole}"
BLOCK = LAKE_YAML.replace(EDGE, "- from: safe\n      to: fell\n      when: hole")


def compile_text(text, folder):
    (folder / "lake.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return solved("lake.yaml")


def edited(*pairs, text=LAKE_YAML):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + edited("\n", "\r\n"),
        edited("\n", "\r"),
        edited("safe", "sûr", "fell", "落ちた", "hole", "дыра"),
        edited("safe", "0", "fell", "1"),
        edited("safe", "on", "fell", "off", "hole", "no"),
        edited("[fell]", "fell", "tiles: H", "tiles: [H]", EDGE, EDGE[2:]),
        edited(EDGE, EDGE + "\n    - {from: fell, to: fell, when: true}"),
        edited(EDGE, EDGE + "\n    - {from: fell, to: safe, when: true}"),
        edited(EDGE, f"- &e {EDGE[2:]}\n    - {{<<: *e, to: safe, when: not hole}}"),
        edited("initial: safe", "initial:\tsafe\t"),
        edited("when: hole", 'when: "!!hole"'),
        "---\n" + LAKE_YAML + "---\n",
        LAKE_YAML.partition("dfa:")[0] + "ltl: G !hole",
        LAKE_YAML.partition("dfa:")[0] + "ltl: >\n  G(hole\n    -> false)\n",
        LAKE_YAML.partition("dfa:")[0] + "properties: {1: {ltl: G !hole}}",
    ],
)
def test_a_spec_as_people_type_it_gives_the_clean_result(text, folder, lake):
    shield = compile_text(text, folder)
    assert shield.hashes["tables"] == lake.hashes["tables"]


def test_numbers_follow_yaml_1_2(folder):
    text = edited("FrozenLake8x8-v1", "FrozenLake8x8-v1\n  kwargs: {success_rate: 1e-3}")
    assert compile_text(text, folder).origin["kwargs"] == {"success_rate": 0.001}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (edited("when: hole", "when: ! hole", text=BLOCK), ":13: YAML reads '!' as a tag.*quotes"),
        (edited("when: hole", "when: !hole", text=BLOCK), ":13: YAML reads '!hole' as a tag"),
        (edited("when: hole", "when: !hole"), ":11: .*quotes"),
        (edited("when: hole", "when: !a & hole", text=BLOCK), ":13: .*quotes"),
        (edited("tiles: H", "tiles: !!python/name:os.system ''"), "as a tag"),
        (edited("  initial", "\tinitial"), ":8: .*not tabs"),
        (
            LAKE_YAML + "labels: {hole: {tiles: G}}",
            r":12: the key 'labels' is repeated \(first on line 4",
        ),
        (edited("tiles: H", "1: H, '1': H"), "unknown key '1'"),
        (
            edited("  hole: {tiles: H}", "  hole: {tiles: H}\n  1: {tiles: G}\n  '1': {tiles: S}"),
            "repeated",
        ),
        (edited("accepting:", "acepting:"), ":9: unknown key 'acepting'. Did you mean 'accepting'"),
        (edited("to: fell", "to: fel"), ":11: unknown state 'fel'. Did you mean 'fell'"),
        (edited("[fell]", "[safe]"), ":8: the initial state 'safe' is accepting"),
        (edited("[safe, fell]", "[safe, fell, safe]"), ":7: the state 'safe' is repeated"),
        (edited(EDGE, "- {from: safe, to: safe, when: true}\n    " + EDGE), ":12: two transitions"),
        (edited(", when: hole", ""), r":11: dfa.transitions\[0\] needs the key 'when'"),
        (edited("tiles: H", "tiles: X"), ":5: the label 'hole' is true nowhere"),
        (edited("tiles: H", "tiles: [G, h]"), ":5: the map has no 'h'. Did you mean 'H'"),
        (edited("tiles: H", "tiles: HG"), "one character"),
        (edited("tiles: H", "tiles: H, states: "), "states has no value"),
        (edited("tiles: H", "tiles: H, actions: 0"), "mixes the state key"),
        (edited("tiles: H", "states: [1, -2]"), "greater than or equal to 0, but got -2"),
        (edited("tiles: H", "terminated: yes"), "expected true or false, but got 'yes'"),
        (edited("{tiles: H}", "H"), ":5: hole: expected a mapping"),
        (edited("{tiles: H}", "{}"), "is empty"),
        (LAKE_YAML + "ltl: G !hole", "exactly one of"),
        (LAKE_YAML.partition("dfa:")[0], "no property"),
        (LAKE_YAML.partition("dfa:")[0] + "properties: {a: {}}", "'a' needs exactly one"),
        (LAKE_YAML.partition("dfa:")[0] + "properties:\n  a: {ltl: F[0:3] hole}", ":7: .*quotes"),
        (LAKE_YAML + "---\n" + LAKE_YAML, "second YAML document"),
        (LAKE_YAML.encode("utf-16"), "Save the spec as UTF-8"),
        (LAKE_YAML + "\0", ":12: not valid YAML"),
        ("[1, 2]", "not a mapping"),
        ("a: &a [*a]", "no finished anchor"),
        (BOMB, "aliases expanded"),
        ("[" * 60 + "]" * 60, "nested deeper"),
        ("[" * 10_000, "nest"),
        (edited("initial: ", "initial:\xa0"), "no-break space"),
        (edited("entry_point: ", "entry_point:\xa0"), "no-break space"),
        ("#" * (limits.SPEC_BYTES + 1), "over the limit of 16 MiB"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_mistake_is_named_with_its_line(text, message, folder):
    with pytest.raises(SpecError, match=message):
        compile_text(text, folder)


def test_independent_mistakes_are_reported_together(folder):
    text = edited(
        "  hole: {tiles: H}", "  hole: {tile: H}\n  far: {states: 64}",
        "initial: safe", "initial: save",
        EDGE, "- {from: safe, to: fell, when: hoel}\n    - {from: safe, to: fell, when: far &}",
    )  # fmt: skip
    with pytest.raises(SpecError) as failure:
        compile_text(text, folder)
    lines = [line.split(":")[1] for line in str(failure.value).splitlines()]
    assert lines == ["5", "6", "9", "12", "13"]


def test_a_table_over_the_limit_is_refused_before_it_is_made(folder, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_ENTRIES", 500)
    with pytest.raises(SpecError, match="2 monitor states x 64 states x 4 actions"):
        compile_text(LAKE_YAML, folder)


def test_the_json_schema_is_current():
    """To renew it: python -m shieldc.spec.schema > docs/spec.schema.json"""
    assert json.loads((ROOT / "docs/spec.schema.json").read_text()) == json_schema()


@pytest.mark.parametrize("spec", sorted(SPECS.rglob("*.yaml")), ids=lambda path: path.stem)
def test_the_json_schema_takes_every_example_and_no_stray_key(spec):
    data = yaml.safe_load(spec.read_text())
    jsonschema.validate(data, json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data | {"lables": {}}, json_schema())
