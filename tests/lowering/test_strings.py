"""Strings and maps: the calling convention, and what the node cases leave out."""

import itertools

import numpy as np
import pytest
from lowering.node_batches import Call, check_calls, jit_lowered, model_of
from lowering.support import assert_same, compile_lowered, floats, ints, onnxruntime_outputs, parse

from harness.lowering import Unsupported, lower_onnx

WORDS = np.array([["pear", "", "größe"], ["pea", "日本", "pears"]], object)


def texts(*items):
    return np.array(items, object)


def _ml(op, x, outputs=1, **attributes):
    return Call(f"ai.onnx.ml.{op}", [x], attributes, outputs)


def test_strings_are_passed_as_their_bytes():
    signature = lower_onnx(parse("g (string[2] x) => (string[2] y) { y = Identity(x) }")).signature
    [packed] = signature.pack([texts("é", "abc")])
    assert packed.tobytes() == b"\xc3\xa9\0abc"
    assert packed.shape == (2, 3)
    with pytest.raises(ValueError, match="NUL"):
        signature.pack([texts("a\0", "b")])
    with pytest.raises(TypeError, match="takes strings"):
        signature.pack([ints(1, 2)])


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_moving_comparing_and_casting(dynamic):
    other = texts("pear", "a much longer string", "größe")
    calls = [
        Call("Concat", [WORDS, other[None]], {"axis": 0}),
        Call("Where", [np.array([True, False, True]), WORDS, other]),
        Call("Gather", [WORDS, ints(-1, 0)], {"axis": 1}),
        Call("Split", [WORDS], {"num_outputs": 2}, 2),
        Call("Transpose", [WORDS]),
        Call("Shape", [WORDS]),
        Call("Equal", [WORDS, other]),
        Call("StringConcat", [WORDS, other]),
        Call("Cast", [ints(0, -7, 10, 2**63 - 1, -(2**63))], {"to": 8}),
        Call("Cast", [texts("0", " -12", "+300", "4.5")], {"to": 6}),
    ]
    check_calls(calls, dynamic=dynamic, opset=21)


def test_splitting():
    lines = texts("  é b  c ", "", "aaaaa", "a,é,,b,", "   ")
    options = [
        {},
        {"maxsplit": 1},
        {"delimiter": "aa"},
        {"delimiter": "é,"},
        {"delimiter": ",", "maxsplit": 2},
    ]
    check_calls([Call("StringSplit", [lines], attributes, 2) for attributes in options])


def test_regular_expressions():
    letters = ["a", "b", "1", "é", "𐐨", "\n", "\v"]
    x = texts(*("".join(word) for size in range(4) for word in itertools.product(letters, repeat=size)))
    patterns = [
        "",
        "$^",
        "(a|b1)*",
        "(a*b?)+1",
        "a*|b*",
        r"\b.\b.*",
        r".\B.",
        r"\w{1,2}\W",
        r"[^a\d]+?",
        ".é.",
        r"(^|a)b($|\s)",
        "[é-𐐨]{2,}",
    ]
    check_calls([Call("RegexFullMatch", [x], {"pattern": pattern}) for pattern in patterns])


def test_a_change_of_case_may_change_the_length():
    x = texts("ÀßǆȺ", "Stop", "ıſ𐐨", "STÖP")
    stop = {"stopwords": ["stöp", "Stop"]}
    cases = [
        ({"case_change_action": "UPPER"}, ["ÀßǄȺ", "STOP", "IS𐐀", "STÖP"]),
        ({"case_change_action": "LOWER", **stop}, ["àßǆⱥ", x[2]]),
        ({"is_case_sensitive": 1, **stop}, x[[0, 2, 3]]),
    ]
    check_calls([Call("StringNormalizer", [x], options, 1, [texts(*y)]) for options, y in cases])


def test_lookups_and_labels():
    keys, x = ["pears", "日本", "pea", ""], floats(5, 2)
    line = {"coefficients": floats(6).tolist(), "intercepts": [0.0] * 3}
    grams = {
        "ngram_counts": [0, 2],
        "pool_strings": ["pea", "pear", "pea", "日本"],
        "ngram_indexes": [2, 0, 1],
    }
    grams |= {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "mode": "TF"}
    calls = [
        _ml("CategoryMapper", WORDS, cats_strings=keys, cats_int64s=[5, 6, 7, 8], default_int64=-3),
        _ml("CategoryMapper", ints(8, 1, 6), cats_strings=keys, cats_int64s=[5, 6, 7, 8]),
        _ml("LabelEncoder", WORDS, keys_strings=keys, values_strings=keys[::-1], default_string="none"),
        _ml("LabelEncoder", WORDS, keys_strings=keys, values_floats=[0.5, 1.5, 2.5, 3.5]),
        _ml("OneHotEncoder", WORDS, cats_strings=keys),
        _ml("LinearClassifier", x, 2, classlabels_strings=keys[:3], **line),
        Call("ai.onnx.ml.ArrayFeatureExtractor", [WORDS, ints(2, 0)]),
        Call("TfIdfVectorizer", [WORDS], grams),
    ]
    check_calls(calls)
    check_calls([_ml("LabelEncoder", y, classes_strings=keys) for y in (WORDS, ints(3, 9, 1))], ml=1)


def test_strings_through_a_branch_and_a_loop():
    model = parse(
        """g (string[N] x, int64 n, bool c) => (string[N] y) {
          grown = Loop(n, , x) <body = b (int64 i, bool go, string[N] s) => (bool on, string[N] t) {
            on = Identity(go)
            t = StringConcat(s, x)
          }>
          y = If(c) <
            then_branch = t () => (string[N] a) { a = Identity(grown) },
            else_branch = e () => (string[N] b) { m = Constant<value_string = "!">() b = StringConcat(x, m) }
          >
        }"""
    )
    function = compile_lowered(lower_onnx(model))
    for flag in (True, False):
        inputs = [WORDS[0], np.array(2), np.array(flag)]
        assert_same(function(*inputs), onnxruntime_outputs(model, inputs))


def test_maps():
    model = parse(
        """g (map(string, float) counts, map(int64, float) sparse)
          => (seq(map(string, float)) zipped, float[1, 3] dense, int64[1, 5] spread) {
          row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["b", "é", "a"]>(counts)
          zipped = ai.onnx.ml.ZipMap<classlabels_strings = ["x", "yy", "z"]>(row)
          dense = ai.onnx.ml.CastMap(sparse)
          spread = ai.onnx.ml.CastMap<cast_to = "TO_INT64", map_form = "SPARSE", max_map = 5>(sparse)
        }""",
        ai_onnx_ml=3,
    )
    inputs = [{"a": 1.5, "unknown": 9.0, "é": 2.5}, {3: 7.5, 0: -2.0, 1: 4.0}]
    (zipped, *rest), (expected, *others) = (
        jit_lowered(lower_onnx(model))(*inputs),
        onnxruntime_outputs(model, inputs),
    )
    assert zipped == expected == [{"x": 0, "yy": 2.5, "z": 1.5}]
    assert_same(rest, others)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (Call("RegexFullMatch", [WORDS], {"pattern": "(?=a)a"}), "look-arounds"),
        (Call("RegexFullMatch", [WORDS], {"pattern": "[[:alpha:]]"}), "not supported"),
        (Call("RegexFullMatch", [WORDS], {"pattern": "(?i)x"}), "flags"),
        (Call("RegexFullMatch", [WORDS], {"pattern": "(a{999}){999}"}), "10000 states"),
        (Call("Optional", [WORDS]), "no rule for strings"),
        (Call("Cast", [WORDS], {"to": 1}), "only integers"),
    ],
)
def test_refusals(call, reason):
    with pytest.raises(Unsupported, match=reason):
        lower_onnx(model_of([call])[0])
